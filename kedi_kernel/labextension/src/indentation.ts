/** Indents a new line below a header, and moves a line such as `> else:` back to where it belongs as it is typed. */

import { IndentContext, syntaxTree } from "@codemirror/language";

import { Node } from "./nodes";

const PYTHON_CELL = /^\s*(?:%%(?:time|capture)\b.*\s+)*%%python/;
const HEADER = /^\s*(?:>\s*(?:if|loop)\b|(?:@|\)|>(?!>)).*:$|[@~].*\($)/;
const TEXT_ON_ITS_LINE = /^\s*>\s*(?:show|system|instructions)\s*:./;
const OPENS_PYTHON_BLOCK = /[:([{]$/;
const OPENS_FENCE = /^\s*(?:(?:\[.*\]\s*:?)?=\s*)?```\s*(?:#.*)?$/;
const CLOSES_FENCE = /^\s*```\s*(?:#.*)?$/;
const HOLDS_NO_CODE = /^\s*(?:#|$)/;

/** A line that matches the first pattern lines up with the nearest open one that matches the second. */
type Partners = [RegExp, RegExp][];

const OF_A_SUITE = /^\s*>\s*(?:case|data|test_data|metric|at_least)\s*:/;
const IN_KEDI: Partners = [
  [/^\s*>\s*else\s*:/, /^\s*>\s*if\b/],
  [/^\s*>\s*map\s*:/, /^\s*>\s*loop\s*\[/],
  [OF_A_SUITE, OF_A_SUITE],
  [/^\s*\)/, /^\s*[@~][^)]*\([^)]*$/],
];
const IN_PYTHON: Partners = [
  [/^\s*else\s*:/, /^\s*(?:if|elif|for|while|except)\b/],
  [/^\s*elif\b.*:/, /^\s*(?:if|elif)\b/],
  [/^\s*except\b.*:/, /^\s*(?:try|except)\b/],
  [/^\s*finally\s*:/, /^\s*(?:try|except|else)\b/],
  [/^\s*[)\]}]/, /[([{]\s*(?:#.*)?$/],
];

/** Each matches a line at the moment when its last character is typed. */
export const MOVING_LINES = [...IN_KEDI, ...IN_PYTHON]
  .map(([typed]) => new RegExp(`${typed.source}$`))
  .concat(/^\s*```$/);

/** `null` leaves a line as it is, and `undefined` leaves it to Python's rules. */
export function indentation(context: IndentContext, position: number): number | null | undefined {
  const { state, simulatedBreak } = context;
  if (PYTHON_CELL.test(state.sliceDoc(0, position))) {
    return undefined;
  }
  return simulatedBreak === null ? ofTypedLine(context, position) : ofNewLine(context, position);
}

function ofNewLine(context: IndentContext, position: number): number {
  const { text, from } = context.lineAt(position, -1);
  const tree = syntaxTree(context.state);
  const last = tree.resolveInner(from + text.trimEnd().length, -1);
  const code = text.slice(0, last.name === "Comment" ? Math.max(last.from - from, 0) : undefined).trimEnd();
  const isEntry = tree.resolve(from + Math.max(text.search(/\S/), 0), 1).type.id === Node.Key;
  const opensBody =
    openFence(linesAbove(context, from)) === null
      ? (HEADER.test(code) && !TEXT_ON_ITS_LINE.test(code)) || (isEntry && code.endsWith(":"))
      : OPENS_PYTHON_BLOCK.test(code);
  return context.lineIndent(position, -1) + (opensBody ? context.unit : 0);
}

function ofTypedLine(context: IndentContext, position: number): number | null {
  const { text, from } = context.lineAt(position);
  const indentOf = (line: string) => context.countColumn(line, line.search(/\S|$/));
  const above = linesAbove(context, from);
  const fence = openFence(above);
  if (fence !== null && CLOSES_FENCE.test(text)) {
    return indentOf(above[fence]);
  }
  const partner = (fence === null ? IN_KEDI : IN_PYTHON).find(([typed]) => typed.test(text))?.[1];
  let deepest = indentOf(text);
  for (const line of partner ? above.slice(fence === null ? 0 : fence + 1).reverse() : []) {
    if (!HOLDS_NO_CODE.test(line) && indentOf(line) <= deepest) {
      if (partner!.test(line)) {
        return indentOf(line);
      }
      deepest = indentOf(line) - 1;
    }
  }
  return null;
}

function linesAbove({ state }: IndentContext, lineStart: number): string[] {
  return state.sliceDoc(0, lineStart).split("\n").slice(0, -1);
}

/** The index of the line that opens a fence which `lines` do not close. */
function openFence(lines: string[]): number | null {
  return lines.reduce<number | null>(
    (open, line, index) =>
      open === null ? (OPENS_FENCE.test(line) ? index : null) : CLOSES_FENCE.test(line) ? null : open,
    null,
  );
}
