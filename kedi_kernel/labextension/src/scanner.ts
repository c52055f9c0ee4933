/** Decides what each line is, as kedi_lang/syntax/scanner.py does. Unfinished and wrong lines are read as far as they go. */

import { Cursor, pattern } from "./cursor";
import * as forms from "./forms";
import { Node } from "./nodes";

const TAB_WIDTH = 4;

const WHITESPACE = pattern`\s+`;
const CELL_MAGIC = pattern`\s*%%\w+`;
const KEDI_FOLLOWS = pattern`\s*%%(?:kedi|time|capture)\b`;
const PYTHON_FOLLOWS = pattern`\s*%%(?:python3?|timeit|prun)\b`;
const IPYTHON_LINE = pattern`%+\w*|!`;
const BLOCK_COMMENT_MARK = pattern`BLANK*###BLANK*(?=\n|$)`;
const HASH = pattern`#`;
const HEADING = pattern`#{2,3} +\S`;
const HEADING_WORDS = pattern`#{2,3} +[^\n<\[\`\\#]*`;
const HASH_BEFORE_FORM = pattern`#(?=[<\[])`;
const PROMPT = pattern`>>`;
const DIRECTIVE = pattern`>BLANK*\w*`;
const SUITE = pattern`@(?:test|eval)(?=BLANK*:)`;
const DECLARATION = pattern`@|~(?!~)`;
const MORE_OF_SIGNATURE = pattern`\n\s*(?![\s@~>=]|\`\`\`)`;
const RETURN = pattern`=`;
const COLON = pattern`BLANK*:`;
const KEY = pattern`[^\s:\`]+(?=BLANK*:)`;
const FENCE = pattern`\`\`\`(?=[^\`\n]*(?:\n|$))`;
const FENCE_END = pattern`\`\`\`(?=BLANK*(?:\n|$)|BLANK+#)`;

/** What the deeper lines below a directive hold, where that is not statements. */
type Body = "entries" | "values" | "names" | "rows" | "verbatim";

export class Scanner {
  /** The least indentation of a row, while a prompt is open. */
  private rowIndent = Infinity;
  private isBelowRow = false;
  private body: { holds: Body; headerIndent: number } | null = null;

  constructor(private readonly cursor: Cursor) {
    this.cellMagics();
  }

  /** Reads one line, or all of a fence, block comment or signature that starts on it. */
  advance(): void {
    const { cursor, isBelowRow } = this;
    const indent = width(cursor.blanks());
    const holds = this.body && indent > this.body.headerIndent ? this.body.holds : null;
    const isInPrompt = indent >= this.rowIndent;
    this.isBelowRow = false;

    if (cursor.sees(BLOCK_COMMENT_MARK)) {
      this.blockComment();
    } else if (cursor.sees(HASH)) {
      this.hashLine(isInPrompt || holds === "rows" || holds === "verbatim");
    } else if (holds) {
      this.item(holds);
    } else if (!indent && !isBelowRow && cursor.take(IPYTHON_LINE, Node.Magic)) {
      cursor.restOfLine();
    } else if (!cursor.isAtLineEnd) {
      this.body = null;
      this.statement(indent, isInPrompt);
    }
    cursor.nextLine();
  }

  private cellMagics(): void {
    const { cursor } = this;
    while (cursor.sees(CELL_MAGIC)) {
      const [isKedi, isPython] = [cursor.sees(KEDI_FOLLOWS), cursor.sees(PYTHON_FOLLOWS)];
      cursor.take(WHITESPACE);
      cursor.take(CELL_MAGIC, Node.Magic);
      cursor.nextLine();
      if (!isKedi) {
        const start = cursor.position;
        cursor.position = cursor.text.length;
        if (isPython) {
          cursor.close(Node.PythonCell, start);
        }
      }
    }
  }

  private blockComment(): void {
    const { cursor } = this;
    const start = cursor.position;
    do {
      cursor.nextLine();
    } while (!cursor.isAtEnd && !cursor.take(BLOCK_COMMENT_MARK));
    cursor.close(Node.Comment, start);
  }

  private hashLine(mayBeText: boolean): void {
    if (mayBeText && (this.cursor.sees(HEADING) || this.cursor.take(HASH_BEFORE_FORM))) {
      this.row();
    } else {
      this.cursor.restOfLine(Node.Comment);
    }
  }

  private item(holds: Body): void {
    if (holds === "rows") {
      forms.text(this.cursor);
    } else if (holds === "entries") {
      // The members of `> workflow:` are written like directives.
      if (this.cursor.take(DIRECTIVE, Node.Keyword) || this.cursor.take(KEY, Node.Key)) {
        this.cursor.take(COLON);
      }
      forms.setting(this.cursor, Node.String);
    } else if (holds === "values") {
      forms.setting(this.cursor, Node.String);
    } else if (holds === "names") {
      forms.setting(this.cursor, Node.String, forms.WORD_OF_LABEL);
    }
  }

  private statement(indent: number, isInPrompt: boolean): void {
    const { cursor, rowIndent } = this;
    this.rowIndent = Infinity;
    if (cursor.take(PROMPT, Node.Keyword)) {
      this.rowIndent = indent;
      cursor.blanks();
      this.row();
    } else if (cursor.sees(DIRECTIVE)) {
      this.directive(indent);
    } else if (cursor.take(SUITE, Node.Keyword)) {
      this.label();
    } else if (cursor.take(DECLARATION, Node.Keyword)) {
      cursor.take(forms.NAME, Node.Definition);
      forms.signature(cursor, MORE_OF_SIGNATURE);
    } else if (cursor.take(RETURN, Node.Keyword) || (forms.leadingName(cursor) && forms.bindingOperator(cursor))) {
      cursor.blanks();
      if (!this.fence(indent)) {
        forms.text(cursor);
      }
    } else if (!this.fence(indent)) {
      this.rowIndent = isInPrompt ? rowIndent : Infinity;
      this.isBelowRow = isInPrompt;
      forms.text(cursor);
    }
  }

  private row(): void {
    this.cursor.take(HEADING_WORDS, Node.Heading);
    forms.text(this.cursor);
    this.isBelowRow = true;
  }

  private directive(indent: number): void {
    const { cursor } = this;
    const name = cursor.take(DIRECTIVE, Node.Keyword)!.slice(1).trim();
    cursor.blanks();
    forms.bracketedName(cursor, () => Node.Target);
    cursor.take(COLON);
    switch (name) {
      case "system":
      case "instructions":
        this.body = { holds: "rows", headerIndent: indent };
        return forms.text(cursor);
      case "show":
      case "if":
      case "else":
      case "loop":
      case "map":
      case "task_group":
      case "process":
        return forms.text(cursor);
      case "output":
        return forms.annotation(cursor);
      case "task":
      case "send":
      case "interrupt":
      case "optimize":
        this.rowIndent = indent + 1;
        return this.label();
      case "profile":
      case "capability":
      case "evolve":
      case "case":
      case "data":
      case "test_data":
      case "metric":
        return this.label();
      case "fallback":
        this.body = { holds: "values", headerIndent: indent };
        return this.item("values");
      case "import":
      case "export":
        this.body = { holds: "names", headerIndent: indent };
        return this.item("names");
      default:
        this.body = { holds: name === "auto" ? "verbatim" : "entries", headerIndent: indent };
        return forms.setting(cursor, Node.String);
    }
  }

  private label(): void {
    this.cursor.take(COLON);
    forms.setting(this.cursor, Node.Definition, forms.WORD_OF_LABEL);
  }

  /** A fence that is never closed ends where its block does, so that the lines below keep their colours. */
  private fence(indent: number): boolean {
    const { cursor } = this;
    if (!cursor.take(FENCE, Node.Backticks)) {
      return false;
    }
    cursor.blanks();
    forms.comment(cursor);
    cursor.nextLine();
    const start = cursor.position;
    while (!cursor.isAtEnd) {
      const lineStart = cursor.position;
      const depth = width(cursor.blanks());
      const isClosing = depth === indent && cursor.sees(FENCE_END);
      if (isClosing || (depth < indent && !cursor.isAtLineEnd && !cursor.sees(HASH))) {
        cursor.position = lineStart - 1;
        cursor.close(Node.FencedPython, start);
        if (isClosing) {
          cursor.nextLine();
          cursor.blanks();
          cursor.take(FENCE_END, Node.Backticks);
          cursor.blanks();
          forms.comment(cursor);
        }
        return true;
      }
      cursor.nextLine();
    }
    cursor.close(Node.FencedPython, start);
    return true;
  }
}

function width(margin: string): number {
  return margin.replaceAll("\t", " ".repeat(TAB_WIDTH)).length;
}
