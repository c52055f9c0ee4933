/** The nodes of the highlighter's tree. Their tags are ones that JupyterLab's themes give a colour. */

import { defineLanguageFacet, languageDataProp } from "@codemirror/language";
import { NodeSet, NodeType } from "@lezer/common";
import { styleTags, Tag, tags } from "@lezer/highlight";

export enum Node {
  Program,
  /** A word or blank that is nothing else. */
  Plain,
  Comment,
  Magic,
  Keyword,
  Operator,
  Definition,
  Type,
  Key,
  String,
  Number,
  Escape,
  Heading,
  Backticks,
  Substitution,
  /** What a model fills in, with its brackets and type. */
  Capture,
  /** The brackets and type of a name that the program binds itself. */
  Target,
  Python,
  /** The lines between two fences, with their margin. */
  FencedPython,
  /** The body of a cell whose magic says that it is Python. */
  PythonCell,
}

export const captureTag = Tag.define();

export const languageData = defineLanguageFacet({
  commentTokens: { line: "#" },
  // Quotes are left open, because in a prompt most of them are apostrophes.
  closeBrackets: { brackets: ["(", "[", "{"] },
});

const names = Object.values(Node).filter((name) => typeof name === "string");

export const nodeSet = new NodeSet(
  names.map((name, id) => NodeType.define({ id, name, top: id === Node.Program })),
).extend(
  languageDataProp.add({ Program: languageData }),
  styleTags({
    Comment: tags.comment,
    "Keyword Magic": tags.keyword,
    "Operator Backticks": tags.operator,
    Definition: tags.definition(tags.variableName),
    Type: tags.standard(tags.variableName),
    Key: tags.propertyName,
    String: tags.string,
    Number: tags.number,
    Escape: tags.special(tags.string),
    Heading: tags.strong,
    Substitution: [tags.special(tags.variableName), tags.strong],
    "Capture/...": captureTag,
  }),
);
