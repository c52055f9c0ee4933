/** What stands within a line: text with its captures and substitutions, types, and the values of directives. */

import { Cursor, pattern } from "./cursor";
import { Node } from "./nodes";

export const NAME = pattern`NAME`;

const BINDING_OPERATOR = pattern`BLANK*(?::=|<<|=)`;
const OPERATOR_SIGN = pattern`[:=<]`;
const COMMENT = pattern`(?<=\s)#(?![\d<\[])[^\n]*`;
const PYTHON_SPAN = pattern`\`[^\`\n]*\``;
const BACKTICK = pattern`\``;
const CODE = pattern`[^\`\n]+`;
const CONTINUATION = pattern`\\(?=BLANK*(?:BLANK#[^\n]*)?\n)`;
const ESCAPE = pattern`\\[^\n]|~~`;
const READ = pattern`<NAME>`;
const CALL = pattern`<NAME\(`;
const CALL_END = pattern`\)>`;
const COMMA = pattern`,`;
const BRACKETED_PYTHON = pattern`<(?=\`[^\`\n]+\`>)`;
const CLOSING_ANGLE = pattern`>`;
const CAPTURE = pattern`\[(?=NAMEBLANK*[\]:])`;
const RAW_INVOKE = pattern`BLANK*<<`;
const STRING = pattern`"(?:\\[^\n]|[^"\\\n])*"?|'(?:\\[^\n]|[^'\\\n])*'?`;
const NUMBER = pattern`-?\d[\w.]*`;
const CONSTANT = pattern`(?:None|True|False)(?!\p{XIDC})`;
const TYPE_OPERATOR = pattern`->|[|=]`;
const OPENING = pattern`[(\[]`;
const CLOSING = pattern`[)\]]`;
const PARAMETER_FOLLOWS = pattern`[(,]`;
const NUMERIC_VALUE = pattern`-?\d[\d_.]*(?=BLANK*(?:\n|$)|BLANK+#)`;
const WORD_OF_VALUE = pattern`(?:[^\s\`:]|:(?=\S))+`;
export const WORD_OF_LABEL = pattern`(?:[^\s\`:()/*]|:(?=\S))+`;

export function comment(cursor: Cursor): boolean {
  return !!cursor.take(COMMENT, Node.Comment);
}

function python(cursor: Cursor): boolean {
  if (!cursor.sees(PYTHON_SPAN)) {
    return false;
  }
  cursor.take(BACKTICK, Node.Backticks);
  cursor.take(CODE, Node.Python);
  cursor.take(BACKTICK, Node.Backticks);
  return true;
}

/** A prompt, claim or right-hand side, to the end of its last continued line. */
export function text(cursor: Cursor): void {
  let openCalls = 0;
  while (!cursor.isAtLineEnd) {
    if (cursor.take(CONTINUATION, Node.Escape)) {
      cursor.blanks();
      comment(cursor);
      cursor.nextLine();
    } else if (cursor.take(CALL, Node.Substitution)) {
      openCalls++;
    } else if (openCalls && cursor.take(CALL_END, Node.Substitution)) {
      openCalls--;
    } else if (cursor.take(BRACKETED_PYTHON, Node.Substitution)) {
      python(cursor);
      cursor.take(CLOSING_ANGLE, Node.Substitution);
    } else if (
      !(openCalls && cursor.take(COMMA, Node.Substitution)) &&
      !cursor.take(ESCAPE, Node.Escape) &&
      !cursor.take(READ, Node.Substitution) &&
      !bracketedName(cursor, () => Node.Capture) &&
      !python(cursor) &&
      !comment(cursor)
    ) {
      cursor.skipWord();
    }
  }
}

/** `[name]` or `[name: T]`. What kind of node it is may depend on what follows it. */
export function bracketedName(cursor: Cursor, type: () => Node): boolean {
  if (!cursor.sees(CAPTURE)) {
    return false;
  }
  cursor.group(() => {
    cursor.take(CAPTURE);
    cursor.take(NAME, Node.Definition);
    for (let depth = 1; depth && !cursor.isAtLineEnd;) {
      depth += typeToken(cursor);
    }
    return type();
  });
  return true;
}

/** The `[name]` that starts a line is the program's to fill only before `=` or `:=`. */
export function leadingName(cursor: Cursor): boolean {
  const isTarget = () => cursor.sees(BINDING_OPERATOR) && !cursor.sees(RAW_INVOKE);
  return bracketedName(cursor, () => (isTarget() ? Node.Target : Node.Capture));
}

/** Each sign is a node of its own, or the completer would offer `<<` after a `<`. */
export function bindingOperator(cursor: Cursor): boolean {
  const signs = cursor.sees(BINDING_OPERATOR)?.trim() ?? "";
  cursor.blanks();
  for (const _ of signs) {
    cursor.take(OPERATOR_SIGN, Node.Operator);
  }
  return !!signs;
}

/** Reads one token of a type, and gives the change in the depth of brackets. */
function typeToken(cursor: Cursor): number {
  if (cursor.take(OPENING)) {
    return 1;
  }
  if (cursor.take(CLOSING)) {
    return -1;
  }
  const isKnown =
    python(cursor) ||
    comment(cursor) ||
    cursor.take(STRING, Node.String) ||
    cursor.take(TYPE_OPERATOR, Node.Operator) ||
    cursor.take(NUMBER, Node.Number) ||
    cursor.take(CONSTANT, Node.Keyword) ||
    cursor.take(NAME, Node.Type);
  if (!isKnown) {
    cursor.skipWord();
  }
  return 0;
}

export function annotation(cursor: Cursor): void {
  while (!cursor.isAtLineEnd) {
    typeToken(cursor);
  }
}

/** Parameters and a result type. While a bracket is open, it goes on over each line that `continues` matches. */
export function signature(cursor: Cursor, continues: RegExp): void {
  let [depth, expectsParameter] = [0, false];
  while (!cursor.isAtLineEnd || (depth > 0 && cursor.take(continues))) {
    if (expectsParameter && cursor.take(NAME)) {
      expectsParameter = false;
    } else {
      const separates = !!cursor.sees(PARAMETER_FOLLOWS);
      depth += typeToken(cursor);
      expectsParameter = depth === 1 && (separates || expectsParameter);
    }
  }
}

/** The value of a directive or of one of its keys, with plain words drawn as `type`. */
export function setting(cursor: Cursor, type: Node, word = WORD_OF_VALUE): void {
  while (!cursor.isAtLineEnd) {
    const isKnown =
      python(cursor) ||
      comment(cursor) ||
      cursor.take(NUMERIC_VALUE, Node.Number) ||
      cursor.take(STRING, type) ||
      cursor.take(word, type);
    if (!isKnown) {
      cursor.skipWord();
    }
  }
}
