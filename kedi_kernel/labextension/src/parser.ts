/** The scanner as a parser that CodeMirror can run in slices, with JupyterLab's own Python parser nested in it. */

import {
  Input,
  NestedParse,
  parseMixed,
  Parser,
  ParseWrapper,
  PartialParse,
  SyntaxNodeRef,
  Tree,
  TreeFragment,
} from "@lezer/common";

import { Cursor } from "./cursor";
import { Node, nodeSet } from "./nodes";
import { Scanner } from "./scanner";

interface Range {
  from: number;
  to: number;
}

export class KediParser extends Parser {
  private readonly withPython: ParseWrapper;

  constructor(python: Parser) {
    super();
    this.withPython = parseMixed((node, input) => nestedParse(python, node, input));
  }

  createParse(input: Input, fragments: readonly TreeFragment[], ranges: readonly Range[]): PartialParse {
    return this.withPython(new KediParse(input, ranges), input, fragments, ranges);
  }
}

class KediParse implements PartialParse {
  stoppedAt: number | null = null;
  private readonly start: number;
  private readonly cursor: Cursor;
  private readonly scanner: Scanner;

  constructor(input: Input, ranges: readonly Range[]) {
    this.start = ranges[0].from;
    // A code block within a Markdown list or quote has gaps, which count as its margin.
    const pieces = ranges.map(({ from, to }, at) => " ".repeat(at && from - ranges[at - 1].to) + input.read(from, to));
    this.cursor = new Cursor(pieces.join(""));
    this.scanner = new Scanner(this.cursor);
  }

  get parsedPos(): number {
    return this.start + this.cursor.position;
  }

  stopAt(position: number): void {
    this.stoppedAt = position;
  }

  advance(): Tree | null {
    const { cursor } = this;
    if (cursor.isAtEnd || this.parsedPos >= (this.stoppedAt ?? Infinity)) {
      return Tree.build({ buffer: cursor.finish(), nodeSet, topID: Node.Program, length: cursor.position });
    }
    this.scanner.advance();
    return null;
  }
}

function nestedParse(parser: Parser, node: SyntaxNodeRef, input: Input): NestedParse | null {
  switch (node.type.id) {
    case Node.Python:
    case Node.PythonCell:
      return { parser };
    case Node.FencedPython: {
      const overlay = withoutMargin(input.read(node.from, node.to), node.from);
      return overlay.length ? { parser, overlay } : null;
    }
    default:
      return null;
  }
}

/** Python must not see the indentation that a fence has from the Kedi around it. */
function withoutMargin(code: string, start: number): Range[] {
  const margin = /^[^\S\n]*(?=[^\s#])/m.exec(code)?.[0] ?? "";
  return Array.from(code.matchAll(/[^\n]*\n?/g), ({ 0: line, index }) => ({
    from: start + index + (line.startsWith(margin) ? margin.length : 0),
    to: start + index + line.length,
  })).filter(({ from, to }) => from < to);
}
