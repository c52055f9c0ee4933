import {
  HighlightStyle,
  IndentContext,
  indentService,
  Language,
  language,
  LanguageSupport,
  syntaxHighlighting,
  syntaxTree,
} from "@codemirror/language";

import { captureTag, languageData, Node } from "./nodes";
import { KediParser } from "./parser";

export const MIME_TYPE = "text/x-kedi";

const PYTHON_CELL = /^\s*(?:%%(?:time|capture)\b.*\s+)*%%python/;
const HEADER = /^\s*(?:>\s*(?:if|loop)\b|(?:@|\)|>(?!>)).*:\s*$)/;
const ENDS_IN_COLON = /:\s*$/;

export function kediSupport(python: LanguageSupport): LanguageSupport {
  const kedi = new Language(languageData, new KediParser(python.language.parser), [], "kedi");
  return new LanguageSupport(kedi, [
    python.support,
    syntaxHighlighting(HighlightStyle.define([{ tag: captureTag, class: "kedi-capture" }])),
    indentService.of((context, position) =>
      context.state.facet(language) === kedi ? indentation(context, position) : undefined,
    ),
  ]);
}

/** A new line keeps the indentation of the one above, and goes deeper below a header. Other lines stay as they are. */
function indentation(context: IndentContext, position: number): number | null | undefined {
  if (PYTHON_CELL.test(context.state.sliceDoc(0, position))) {
    return undefined;
  }
  if (context.simulatedBreak === null) {
    return null;
  }
  const { text, from } = context.lineAt(position, -1);
  const first = syntaxTree(context.state).resolve(from + Math.max(text.search(/\S/), 0), 1).type.id;
  const isCode = first === Node.FencedPython || first === Node.Key;
  const opensBody = HEADER.test(text) || (isCode && ENDS_IN_COLON.test(text));
  return context.lineIndent(position, -1) + (opensBody ? context.unit : 0);
}
