/** The editor of step 0, and the start page's upload. The kernel reads the text as it is typed. */

import { library } from "./libraries.js";

const TYPING_MS = 250;

/** What stands in for CodeMirror in a package that was built without Node.js. */
class PlainEditor {
  constructor(parent, value, placeholder, typed) {
    const options = { value, placeholder, ariaLabel: "Source", spellcheck: false, wrap: "off" };
    this.area = parent.appendChild(Object.assign(document.createElement("textarea"), options));
    this.area.addEventListener("input", typed);
  }

  get text() {
    return this.area.value;
  }

  set text(value) {
    this.area.value = value;
  }

  focus() {
    this.area.focus({ preventScroll: true });
  }
}

/** Keeps the editor under `root` and the kernel's copy of its text the same. */
export class Source {
  constructor(root, model, send) {
    Object.assign(this, { root, model, send, id: Math.random(), shown: {} });
    const pane = root.querySelector("[data-pane=source]");
    pane.addEventListener("input", ({ target }) => {
      if (!target.matches(".xf-options input")) return;
      this.later(() => ({ ...JSON.parse(target.dataset.change), value: target.value }));
    });
    // Whatever is clicked next is about the text as it stands.
    pane.addEventListener("focusout", () => this.flush());
    pane.addEventListener("keydown", (event) => this.answer(event));
    root.addEventListener("change", ({ target }) => target.dataset.upload && upload(target, send));
  }

  later(message) {
    clearTimeout(this.timer);
    this.unsent = message;
    this.timer = setTimeout(() => this.flush(), TYPING_MS);
  }

  flush() {
    if (this.unsent) this.send(this.unsent());
    this.unsent = undefined;
  }

  answer(event) {
    const { key, target, shiftKey, ctrlKey, metaKey } = event;
    const [inText, command] = [target.closest("[data-editor]"), ctrlKey || metaKey];
    if (key === "Enter" && (inText ? shiftKey || command : target.matches(".xf-options input"))) {
      this.flush();
      this.send({ action: "source_apply" });
      event.preventDefault();
    } else if (key === "Escape" && inText) {
      // Tab indents, so this is the way out.
      this.root.querySelector(".xf-options input")?.focus();
    } else if (!inText || (command && key === "s")) {
      return this.flush();
    }
    event.stopPropagation();
  }

  async draw() {
    const element = this.root.querySelector("[data-editor]");
    if (element !== this.element) {
      this.close();
      this.element = element;
      if (!element) return;
      const module = await library(this.model, "editor");
      if (element !== this.element) return;
      this.open(module?.Editor ?? PlainEditor);
    }
    if (this.editor) this.update(this.model.get("_editor"));
  }

  open(Editor) {
    const { element, root } = this;
    const typed = () => this.later(() => ({ action: "source_text", text: editor.text, view: this.id }));
    const { text = "", loads } = this.model.get("_editor");
    const editor = (this.editor = new Editor(element, text, element.dataset.editor, typed));
    this.shown = { text, loads };
    if (root.contains(document.activeElement)) editor.focus();
  }

  update(now) {
    const { editor, shown } = this;
    if (now.text === undefined) return;
    const news = now.loads !== shown.loads || (now.author !== this.id && now.text !== shown.text);
    if (news && now.text !== editor.text) {
      this.unsent = undefined;
      editor.text = now.text;
    }
    if (now.language !== shown.language) editor.setLanguage?.(now.language);
    // An underline moves along with the typing, until there is word of the text as it now stands.
    const known = !now.pending && now.text === editor.text;
    const marked = known ? JSON.stringify([now.mistake, now.mistake && now.text]) : shown.marked;
    if (marked !== shown.marked) editor.underline?.(now.mistake);
    if (now.mistake && known && marked !== shown.marked && !this.element.matches(":focus-within")) {
      editor.reveal?.(now.mistake.line);
    }
    this.shown = { ...now, marked };
    if (now.text !== shown.text) this.lit = undefined;
  }

  /** The ids of the statements on the line that `element` is in; undefined if it is in none. */
  statementsAt(element) {
    const line = this.element?.contains(element) ? this.editor?.lineOf?.(element) : undefined;
    const all = Object.entries(this.shown.lines ?? {});
    return line && all.filter(([, [first, last]]) => first <= line && line <= last).map(([id]) => id);
  }

  /** Light the lines of these statements, and perhaps scroll to them. */
  light(statements, reveal) {
    const spans = statements.map((id) => this.shown.lines?.[id]).filter(Boolean);
    const each = ([first, last]) => Array.from({ length: last - first + 1 }, (_, n) => first + n);
    const lines = [...new Set(spans.flatMap(each))];
    if (String(lines) === this.lit) return;
    this.lit = String(lines);
    this.editor?.light?.(lines);
    if (reveal && lines.length) this.editor?.reveal?.(lines[0]);
  }

  close() {
    this.flush();
    this.editor?.destroy?.();
    this.editor = this.element = undefined;
  }
}

function upload(chooser, send) {
  const [file] = chooser.files;
  if (!file) return;
  const message = { action: "upload", name: file.name, size: file.size, content: "" };
  if (file.size > Number(chooser.dataset.upload)) {
    send(message);
  } else {
    const reader = new FileReader();
    reader.onload = () => send({ ...message, content: reader.result.split(",")[1] ?? "" });
    reader.readAsDataURL(file);
  }
  chooser.value = "";
}
