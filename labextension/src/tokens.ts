/** The tokens of the kernel language, for `%%kernel` cells and for the workbench's editor. */

import { RangeSetBuilder, Text } from "@codemirror/state";
import { Decoration, DecorationSet } from "@codemirror/view";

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

export type Kind = keyof typeof KINDS;

/** A function that marks each token of a text with the class for its kind, if that has one. */
export function marker(classOf: (kind: Kind) => string | undefined): (text: Text) => DecorationSet {
  const marks = (Object.keys(KINDS) as Kind[])
    .map(classOf)
    .map((name) => name && Decoration.mark({ class: name }));
  return (text) => {
    const builder = new RangeSetBuilder<Decoration>();
    for (const match of text.toString().matchAll(TOKEN)) {
      const mark = marks[match.slice(1).findIndex((group) => group !== undefined)];
      if (mark) {
        builder.add(match.index, match.index + match[0].length, mark);
      }
    }
    return builder.finish();
  };
}
