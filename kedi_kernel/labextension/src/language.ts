import {
  HighlightStyle,
  indentService,
  Language,
  language,
  LanguageSupport,
  syntaxHighlighting,
} from "@codemirror/language";
import { EditorState } from "@codemirror/state";

import { indentation, MOVING_LINES } from "./indentation";
import { captureTag, languageData } from "./nodes";
import { KediParser } from "./parser";

export const MIME_TYPE = "text/x-kedi";

export function kediSupport(python: LanguageSupport): LanguageSupport {
  const kedi = new Language(languageData, new KediParser(python.language.parser), [], "kedi");
  return new LanguageSupport(kedi, [
    python.support,
    syntaxHighlighting(HighlightStyle.define([{ tag: captureTag, class: "kedi-capture" }])),
    // Not as the language's own data, which does not reach into a fence.
    EditorState.languageData.of((state) =>
      state.facet(language) === kedi ? MOVING_LINES.map((indentOnInput) => ({ indentOnInput })) : [],
    ),
    indentService.of((context, position) =>
      context.state.facet(language) === kedi ? indentation(context, position) : undefined,
    ),
  ]);
}
