/**
 * CodeMirror, set up for kernels. This is no part of the extension: `bundle-editor.mjs` makes it a
 * module in the Python package, which a workbench is sent when its editor is first opened.
 */

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import {
  bracketMatching,
  indentOnInput,
  indentUnit,
  StreamLanguage,
  syntaxHighlighting,
} from "@codemirror/language";
import { c } from "@codemirror/legacy-modes/mode/clike";
import { setDiagnostics } from "@codemirror/lint";
import { Compartment, EditorState, Extension, StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tagHighlighter, tags } from "@lezer/highlight";

import { Kind, marker } from "./tokens";

/** The classes are those of the workbench's listings. */
const HIGHLIGHTER = tagHighlighter([
  { tag: [tags.keyword, tags.typeName, tags.atom, tags.bool], class: "xf-keyword" },
  { tag: [tags.standard(tags.variableName), tags.function(tags.name)], class: "xf-builtin" },
  { tag: [tags.function(tags.definition(tags.variableName))], class: "xf-builtin" },
  { tag: tags.number, class: "xf-number" },
  { tag: tags.string, class: "xf-string" },
  { tag: tags.comment, class: "xf-comment" },
  { tag: tags.meta, class: "xf-meta" },
]);
const NATIVE_CLASSES: Partial<Record<Kind, string>> = {
  comment: "xf-comment",
  options: "xf-string",
  type: "xf-string",
  keyword: "xf-keyword",
  reduction: "xf-keyword",
  call: "xf-builtin",
  number: "xf-number",
};
const OPENCL_WORDS =
  /^((__)?(kernel|global|local|private|constant|shared|device)(__)?|(u?(char|short|int|long)|half|float|double)\d*)$/;
const OPENCL_NAMES =
  /^(get_\w+|barrier|atomic\w+|CLK_\w+|v(load|store)\d+|(thread|block)Idx|(block|grid)Dim|__syncthreads)$/;

const marked = marker((kind) => NATIVE_CLASSES[kind]);
const native = [
  EditorView.decorations.compute(["doc"], (state) => marked(state.doc)),
  EditorState.languageData.of(() => [{ commentTokens: { line: "#" } }]),
];
const LANGUAGES: Record<string, Extension> = {
  native,
  python: pythonLanguage,
  c: StreamLanguage.define(c),
  opencl: StreamLanguage.define({
    ...c,
    token(stream, state) {
      const [kind, word] = [c.token(stream, state), stream.current()];
      return OPENCL_WORDS.test(word) ? "keyword" : OPENCL_NAMES.test(word) ? "builtin" : kind;
    },
  }),
};

const LIT = Decoration.line({ class: "xf-lit" });
const light = StateEffect.define<number[]>();
const lit = StateField.define({
  create: () => Decoration.none,
  update(old, { effects, docChanged, newDoc }) {
    const lines = effects.find((effect) => effect.is(light))?.value;
    const starts = lines?.filter((n) => n <= newDoc.lines).map((n) => newDoc.line(n).from);
    if (starts) {
      return Decoration.set(
        starts.map((start) => LIT.range(start)),
        true,
      );
    }
    return docChanged ? Decoration.none : old;
  },
  provide: (field) => EditorView.decorations.from(field),
});

/** A stretch of one line. Lines count from 1, and characters from 0 and as Python does. */
export interface Mistake {
  line: number;
  start: number;
  stop: number;
  message: string;
}

export class Editor {
  private readonly view: EditorView;
  private readonly syntax = new Compartment();

  constructor(parent: Element, text: string, hint: string, typed: () => void) {
    const extensions = [
      lineNumbers(),
      history(),
      indentOnInput(),
      indentUnit.of("    "),
      bracketMatching(),
      placeholder(hint),
      syntaxHighlighting(HIGHLIGHTER),
      this.syntax.of([]),
      lit,
      // These two apply the text.
      keymap.of(["Mod-Enter", "Shift-Enter"].map((key) => ({ key, run: () => true }))),
      keymap.of([...defaultKeymap, ...historyKeymap, indentWithTab]),
      EditorView.contentAttributes.of({ "aria-label": "Source" }),
      EditorView.updateListener.of(({ transactions }) => {
        if (transactions.some((change) => change.docChanged && !change.isUserEvent("load"))) {
          typed();
        }
      }),
    ];
    this.view = new EditorView({ parent, doc: text, extensions });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  set text(insert: string) {
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    this.view.dispatch({ changes, userEvent: "load" });
  }

  setLanguage(name: string): void {
    this.view.dispatch({ effects: this.syntax.reconfigure(LANGUAGES[name] ?? []) });
  }

  underline(mistake: Mistake | null): void {
    const { state } = this.view;
    const found = [mistake ?? []].flat().map(({ line, start, stop, message }) => {
      const { from, text } = state.doc.line(Math.min(line, state.doc.lines));
      const at = (count: number) => from + [...text].slice(0, count).join("").length;
      return { from: at(start), to: at(stop), message, severity: "error" as const };
    });
    this.view.dispatch(setDiagnostics(state, found));
  }

  /** The number of the line that an element is in, if it is in one. */
  lineOf(element: Element): number | undefined {
    const line = element.closest(".cm-line");
    return line ? this.view.state.doc.lineAt(this.view.posAtDOM(line)).number : undefined;
  }

  light(lines: number[]): void {
    this.view.dispatch({ effects: light.of(lines) });
  }

  /** Scroll to a line, and leave the notebook where it is. */
  reveal(line: number): void {
    const { scrollDOM: box, state } = this.view;
    const { top, bottom } = this.view.lineBlockAt(
      state.doc.line(Math.min(line, state.doc.lines)).from,
    );
    if (top < box.scrollTop || bottom > box.scrollTop + box.clientHeight) {
      box.scrollTop = top - box.clientHeight / 3;
    }
  }

  focus(): void {
    this.view.focus();
  }

  destroy(): void {
    this.view.destroy();
  }
}
