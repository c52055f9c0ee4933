/** Highlights Kedi in the Kedi kernel's cells, in `%%kedi` cells, in `.kedi` files and in Markdown code blocks. */

import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry, IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { LabIcon } from "@jupyterlab/ui-components";

import logo from "../../../share/jupyter/kernels/kedi/logo-svg.svg";
import { kediSupport, MIME_TYPE } from "./language";
import { kediCells } from "./magic";
import { stalePlugin } from "./stale";

function activate(
  app: JupyterFrontEnd,
  languages: IEditorLanguageRegistry,
  extensions: IEditorExtensionRegistry,
): void {
  const supportOf = async (name: string) => (await languages.getLanguage(name))!.support!;

  languages.addLanguage({
    name: "Kedi",
    mime: MIME_TYPE,
    extensions: ["kedi"],
    load: async () => kediSupport(await supportOf("ipython")),
  });
  extensions.addExtension({
    name: "jupyterlab-kedi:magic",
    factory: ({ model: { sharedModel } }) =>
      "cell_type" in sharedModel && sharedModel.cell_type === "code"
        ? EditorExtensionRegistry.createImmutableExtension(kediCells(() => supportOf("kedi")))
        : null,
  });
  app.docRegistry.addFileType({
    name: "kedi",
    displayName: "Kedi File",
    extensions: [".kedi"],
    mimeTypes: [MIME_TYPE],
    icon: new LabIcon({ name: "jupyterlab-kedi:logo", svgstr: logo }),
  });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "jupyterlab-kedi:language",
  description: "Highlights Kedi cells and files.",
  autoStart: true,
  requires: [IEditorLanguageRegistry, IEditorExtensionRegistry],
  activate,
};

export default [plugin, stalePlugin];
