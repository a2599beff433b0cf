/** The workbench's view. The kernel writes each pane; this places them and passes events back. */

import { stayConnected, watchKernel } from "./connection.js";
import { connectControls, filter, markChips, refill } from "./controls.js";
import { Source } from "./editor.js";
import { connectHand } from "./hand.js";
import { keepInNotebook } from "./keeping.js";
import { connectKeyboard, placeTabStops } from "./keyboard.js";
import { messagePlacer } from "./messages.js";
import { morph, resetControl } from "./morph.js";
import { connectDragging, connectLinks, inSight, markSelection, reveal } from "./nest.js";
import { connectPanes } from "./panes.js";
import { Plot } from "./plot.js";
import { prepareViewports } from "./viewport.js";

const PANES = ["toolbar", "status", "notices", "outcomes", "source", "history", "nest", "inspector", "tabs"];
const COMMANDS = ["check", "time", "tune", "undo", "redo", "insert-cell"];

function frame(el, identity) {
  const root = document.createElement("div");
  root.className = "xfbench-workbench xf mathjax_ignore";
  root.classList.toggle("xf-in-lab", Boolean(window.xfbenchLab));
  Object.assign(root, { role: "region", ariaLabel: "xfbench workbench", tabIndex: -1 });
  const grid = root.appendChild(document.createElement("div"));
  grid.className = "xf-grid";
  for (const name of PANES) grid.appendChild(document.createElement("div")).dataset.pane = name;
  // The saved picture stands in for the workbench only where that does not run.
  const picture = `.xfbench-picture-${CSS.escape(identity)}`;
  const style = document.createElement("style");
  style.textContent = `${picture}, .jp-OutputArea-child:has(${picture}) { display: none; }`;
  el.append(root, style);
  return root;
}

/** Focus follows the inspector in and out, and is never lost with an element that goes. */
function guideFocus(root, before, focused) {
  const inspector = root.querySelector(".xf-inspector");
  if (inspector?.dataset.key !== before.key && focused) {
    const names = [...root.querySelectorAll("[data-subject]")];
    const back = names.find((name) => name.dataset.subject === before.about);
    const target = inspector?.querySelector("[data-first]") ?? back;
    target?.focus({ preventScroll: true });
    inspector?.scrollIntoView({ block: "nearest" });
    reveal(root.querySelector(".xf-selected"));
  }
  if (focused && !root.contains(document.activeElement)) {
    const keyed = [...(focused.pane?.querySelectorAll("[data-key]") ?? [])];
    keyed.find((element) => element.dataset.key === focused.key)?.focus({ preventScroll: true });
  }
  if (focused && !root.contains(document.activeElement)) {
    (root.querySelector("[aria-current=step]") ?? root).focus({ preventScroll: true });
  }
}

function painter(root, model, plot, source) {
  const relight = connectLinks(root, source);
  const shown = {};
  const placeMessages = messagePlacer(root);
  const currentStep = () => root.querySelector("[aria-current=step]");
  return () => {
    const before = { ...root.querySelector(".xf-inspector")?.dataset };
    const [step, active] = [currentStep(), document.activeElement];
    const focused = root.contains(active) && { key: active.dataset.key, pane: active.closest("[data-pane]") };
    const [steps, followed] = [shown.history, inSight(step)];
    const [nest, drafted] = [shown.nest, root.querySelector("[aria-busy=true]")];
    for (const name of PANES) {
      const html = model.get(`_${name}`);
      if (html === shown[name]) continue;
      const pane = root.querySelector(`[data-pane=${name}]`);
      morph(pane, (shown[name] = html));
      if (pane.querySelector(".xf-error")) {
        root.querySelectorAll("[data-change]").forEach(resetControl);
      }
    }
    if (root.querySelector(".xf-inspector")?.dataset.key !== before.key) root.classList.remove("xf-shared");
    markSelection(root);
    refill(root);
    markChips(root);
    root.querySelectorAll("[data-filter]").forEach(filter);
    placeTabStops(root);
    prepareViewports(root);
    guideFocus(root, before, focused);
    // Times that come in above the current step must not push it out of sight.
    if (currentStep() !== step || (followed && steps !== shown.history && !inSight(step))) {
      reveal(currentStep()?.parentElement);
    }
    if (nest !== shown.nest && (currentStep() !== step || drafted)) {
      reveal(root.querySelector("[data-pane=nest] .xf-changed"));
    }
    placeMessages();
    plot.draw();
    source.draw().then(relight);
  };
}

function render({ model, el }) {
  const root = frame(el, model.get("_identity"));
  const tell = (name, detail) =>
    root.dispatchEvent(new CustomEvent(`xfbench:${name}`, { bubbles: true, detail }));
  // The same workbench may be on the page twice, and only the view that asked may insert a cell.
  const view = Math.random();
  const [toKernel, stopWatching] = watchKernel(root, model);
  const send = (message) => {
    if (message.action === "open-beside") tell("open-beside");
    else toKernel(message.action === "insert-cell" ? { ...message, view } : message);
  };
  const plot = new Plot(root, model);
  const source = new Source(root, model, send);
  const paint = painter(root, model, plot, source);
  const receive = (message) => {
    if (message.kind === "picture" || message.view === view) tell(message.kind, message.detail);
  };

  connectControls(root, send);
  connectKeyboard(root, send);
  connectPanes(root);
  connectDragging(root, send);
  connectHand(root, plot, send);
  root.addEventListener("xfbench:command", ({ detail }) => {
    if (COMMANDS.includes(detail?.name)) send({ action: detail.name });
  });
  model.on("change", paint);
  model.on("msg:custom", receive);
  paint();
  send({ action: "hello" });

  return () => {
    model.off("change", paint);
    model.off("msg:custom", receive);
    stopWatching();
    plot.close();
    source.close();
  };
}

function initialize({ model }) {
  stayConnected(model);
  keepInNotebook(model);
}

export default { initialize, render };
