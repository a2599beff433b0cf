/** Highlighting of the kernel language in `%%kernel` cells. */

import { Prec, Text } from "@codemirror/state";
import { Decoration, DecorationSet, EditorView } from "@codemirror/view";
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";

import { marker } from "./tokens";

const marked = marker((kind) => `xfbench-token xfbench-token-${kind}`);

function decorate(text: Text): DecorationSet {
  return /^%%kernel(\s|$)/.test(text.line(1).text) ? marked(text) : Decoration.none;
}

export const highlightPlugin: JupyterFrontEndPlugin<void> = {
  id: "xfbench-lab:highlight",
  description: "Highlights the kernel language in %%kernel cells.",
  autoStart: true,
  requires: [IEditorExtensionRegistry],
  activate: (_app, editors: IEditorExtensionRegistry) => {
    // The highest precedence makes these spans the innermost, whose colour is the one seen.
    const extension = Prec.highest(
      EditorView.decorations.compute(["doc"], (state) => decorate(state.doc)),
    );
    editors.addExtension({
      name: "xfbench:highlight",
      factory: () => EditorExtensionRegistry.createImmutableExtension(extension),
    });
  },
};
