import { Node } from "./nodes";

/** A pattern that matches only at the cursor. In it, `NAME` is an identifier and `BLANK` is whitespace within a line. */
export function pattern(parts: TemplateStringsArray): RegExp {
  const source = parts.raw[0].replaceAll("NAME", "[\\p{XIDS}_]\\p{XIDC}*").replaceAll("BLANK", "[^\\S\\n]");
  // A template needs a backslash before a backtick, which a Unicode pattern does not allow.
  return new RegExp(source.replaceAll("\\`", "`"), "uy");
}

const BLANKS = pattern`BLANK+`;
const REST_OF_LINE = pattern`[^\n]+`;
const WORD_OR_CHARACTER = pattern`\p{XIDC}+|[^\n]`;

/** A place in the source, and the nodes found before it. */
export class Cursor {
  position = 0;
  /** In the form that `Tree.build` reads: type, start, end and size, with children before their parent. */
  private readonly nodes: number[] = [];
  private covered = 0;

  constructor(readonly text: string) {}

  get isAtEnd(): boolean {
    return this.position >= this.text.length;
  }

  get isAtLineEnd(): boolean {
    return this.isAtEnd || this.text[this.position] === "\n";
  }

  /** The text that `expected` matches here, if it does. */
  sees(expected: RegExp): string | undefined {
    expected.lastIndex = this.position;
    return expected.exec(this.text)?.[0];
  }

  /** Moves past what `expected` matches, and makes that a node if there is a `type`. */
  take(expected: RegExp, type?: Node): string | undefined {
    const [start, found] = [this.position, this.sees(expected)];
    this.position += found?.length ?? 0;
    if (type !== undefined) {
      this.close(type, start);
    }
    return found;
  }

  /** Ends a node without children here. */
  close(type: Node, start: number): void {
    if (this.position > start) {
      this.coverUpTo(start);
      this.nodes.push(type, start, this.position, 4);
      this.covered = this.position;
    }
  }

  /** Makes a node of all that `read` moves past, with the type that it gives. */
  group(read: () => Node): void {
    this.coverUpTo(this.position);
    const [start, nodesBefore] = [this.position, this.nodes.length];
    const type = read();
    this.coverUpTo(this.position);
    this.nodes.push(type, start, this.position, this.nodes.length - nodesBefore + 4);
  }

  finish(): number[] {
    this.coverUpTo(this.position);
    return this.nodes;
  }

  /** Where no leaf is under the caret, JupyterLab's completer offers every leaf of the cell. So none is left bare. */
  private coverUpTo(end: number): void {
    for (const piece of this.text.slice(this.covered, end).match(/\s|\S+/g) ?? []) {
      this.nodes.push(Node.Plain, this.covered, (this.covered += piece.length), 4);
    }
  }

  blanks(): string {
    return this.take(BLANKS) ?? "";
  }

  skipWord(): void {
    this.take(WORD_OR_CHARACTER);
  }

  restOfLine(type?: Node): void {
    this.take(REST_OF_LINE, type);
  }

  nextLine(): void {
    this.restOfLine();
    this.position = Math.min(this.position + 1, this.text.length);
  }
}
