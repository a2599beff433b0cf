/** Highlighting of the kernel language in `%%kernel` cells. */

import { Prec, RangeSetBuilder, Text } from "@codemirror/state";
import { Decoration, DecorationSet, EditorView } from "@codemirror/view";
import type { JupyterFrontEndPlugin } from "@jupyterlab/application";
import { EditorExtensionRegistry, IEditorExtensionRegistry } from "@jupyterlab/codemirror";

const END = String.raw`(?![\p{L}\p{N}_])`;
const NAME = String.raw`[\p{L}_][\p{L}\p{N}_]*`;

/** Tried in this order. Every token gets a kind, so that none keeps Python's colour. */
const KINDS = {
  magic: "^%%kernel",
  comment: "#.*",
  options: String.raw`\{\s*(?:${NAME}\s*=[^{}\n]*|atomic\s*)\}`,
  type: String.raw`(?<=^[ \t]*)<[\w.]*>`,
  keyword: `(?:for|if|elif|else|end|and|or|not|mod|exists|[lg]barrier|nop)${END}`,
  reduction: String.raw`(?:sum|product|min|max|argmin|argmax|any|all|reduce)(?=\s*\()`,
  call: String.raw`${NAME}(?=\s*\()`,
  name: NAME,
  number: String.raw`\d+\.?\d*(?:[eE][-+]?\d+)?[fj]?`,
  operator: "[-+*/%<>=!&|^:≤≥−×]+",
  other: String.raw`\S`,
};

const TOKEN = new RegExp(
  Object.values(KINDS)
    .map((pattern) => `(${pattern})`)
    .join("|"),
  "gmu",
);
const MARKS = Object.keys(KINDS).map((kind) =>
  Decoration.mark({ class: `xfbench-token xfbench-token-${kind}` }),
);

function decorate(text: Text): DecorationSet {
  if (!/^%%kernel(\s|$)/.test(text.line(1).text)) {
    return Decoration.none;
  }
  const builder = new RangeSetBuilder<Decoration>();
  for (const match of text.toString().matchAll(TOKEN)) {
    const mark = MARKS[match.slice(1).findIndex((group) => group !== undefined)];
    if (mark) {
      builder.add(match.index, match.index + match[0].length, mark);
    }
  }
  return builder.finish();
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
