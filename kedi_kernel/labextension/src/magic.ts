/** Makes Kedi the language of a code cell for as long as it starts with `%%kedi`. */

import { Compartment, Extension, Prec } from "@codemirror/state";
import { EditorView, ViewPlugin } from "@codemirror/view";

const KEDI_CELL = /^\s*(?:%%(?:time|capture)\b.*\s+)*%%kedi(?!\S)/;
const LONGEST_HEADING = 1000;

export function kediCells(load: () => Promise<Extension>): Extension {
  const override = new Compartment();
  const watcher = ViewPlugin.define((view: EditorView) => {
    let isKedi = false;
    const follow = () => {
      if (isKedi !== KEDI_CELL.test(view.state.sliceDoc(0, LONGEST_HEADING))) {
        isKedi = !isKedi;
        // Of an editor's languages the first counts, and the notebook's own stays in place behind this one.
        void load().then((kedi) => view.dispatch({ effects: override.reconfigure(isKedi ? Prec.highest(kedi) : []) }));
      }
    };
    follow();
    return { update: ({ docChanged }) => void (docChanged && follow()) };
  });
  return [override.of([]), watcher];
}
