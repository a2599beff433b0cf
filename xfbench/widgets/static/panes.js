/** Resizing the panes, and letting one fill the workbench, or the workbench the window. */

import { reveal } from "./nest.js";

const NAMES = { source: "the source", history: "the history", nest: "the nest", tabs: "the tabs" };
/** The edges that can be dragged. The style sheet shows those that its layout has a use for. */
const EDGES = [
  ["source", "height"],
  ["history", "width"],
  ["history", "height"],
  ["nest", "width"],
  ["nest", "height"],
  ["tabs", "height"],
];
const LEAST = { width: 150, height: 70 };
const KEYS = { ArrowLeft: -24, ArrowUp: -24, ArrowRight: 24, ArrowDown: 24 };
const ICONS = {
  pane: "M9.5 3H13v3.5M13 3 9 7M6.5 13H3V9.5M3 13l4-4",
  window: "M2.5 6V3H6m4 0h3.5v3m0 4v3H10m-4 0H2.5v-3",
};

function toggle(label, icon, pressed) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", className: "xf-tool", ariaLabel: label, title: label });
  button.innerHTML = `<svg viewBox="0 0 16 16" class="xf-icon" aria-hidden="true"><path d="${icon}"/></svg>`;
  button.ariaPressed = "false";
  button.addEventListener("click", pressed);
  return button;
}

function grip(root, name, side) {
  const element = Object.assign(document.createElement("div"), {
    role: "separator",
    tabIndex: 0,
    ariaLabel: `${side === "width" ? "Width" : "Height"} of ${NAMES[name]}`,
    ariaOrientation: side === "width" ? "vertical" : "horizontal",
  });
  element.dataset.grip = `${name}-${side}`;
  const [pane, property] = [root.querySelector(`[data-pane=${name}]`), `--xf-${name}-${side}`];
  const size = () => pane.getBoundingClientRect()[side];
  const resize = (pixels) => {
    const wanted = Math.round(Math.max(pixels, LEAST[side]));
    // A width is a share, and so still fits when the window changes.
    const share = Math.min((100 * wanted) / root.clientWidth, 80);
    root.style.setProperty(property, side === "width" ? `${share}%` : `${wanted}px`);
    element.ariaValueNow = wanted;
  };
  const along = (event) => (side === "width" ? event.clientX : event.clientY);
  let offset;
  element.addEventListener("pointerdown", (event) => {
    offset = size() - along(event);
    element.setPointerCapture(event.pointerId);
    event.preventDefault();
  });
  element.addEventListener("pointermove", (event) => {
    if (element.hasPointerCapture(event.pointerId)) resize(offset + along(event));
  });
  element.addEventListener("dblclick", () => root.style.removeProperty(property));
  element.addEventListener("keydown", (event) => {
    if (!KEYS[event.key]) return;
    resize(size() + KEYS[event.key]);
    event.preventDefault();
  });
  return element;
}

/** Give the panes under `root` their grips and buttons. */
export function connectPanes(root) {
  const grid = root.querySelector(".xf-grid");
  const fillWorkbench = (name) => {
    if (name) root.dataset.filled = name;
    else delete root.dataset.filled;
    for (const button of grid.querySelectorAll("[data-fills]:not([data-fills=window])")) {
      button.ariaPressed = button.dataset.fills === name;
    }
  };
  // As a popover it is above all else, and yet stays in its cell, where its events belong.
  const fillWindow = (fills) => {
    root.parentElement.style.minHeight = fills ? `${root.offsetHeight}px` : "";
    root.popover = fills ? "manual" : null;
    if (fills) root.showPopover();
    grid.querySelector("[data-fills=window]").ariaPressed = fills;
  };
  const add = (name, button) => (grid.appendChild(button).dataset.fills = name);
  for (const [name, words] of Object.entries(NAMES)) {
    const pressed = () => fillWorkbench(root.dataset.filled === name ? undefined : name);
    add(name, toggle(`Fill the workbench with ${words}`, ICONS.pane, pressed));
  }
  add("window", toggle("Fill the window", ICONS.window, () => fillWindow(!root.matches(":popover-open"))));
  const history = root.querySelector("[data-pane=history]");
  new ResizeObserver(() => reveal(history.querySelector(".xf-current"))).observe(history);
  grid.append(...EDGES.map((edge) => grip(root, ...edge)));

  root.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    if (root.dataset.filled) fillWorkbench();
    else if (root.popover) fillWindow(false);
    else return;
    event.stopPropagation();
  });
  // What a click opens must not lie hidden behind the pane that fills the workbench.
  root.addEventListener("click", ({ target }) => {
    const { action } = JSON.parse(target.closest("[data-send]")?.dataset.send ?? "{}");
    const elsewhere = ["tab", "witness", "compare", "tune", "edit", "source", "pick", "open_path"];
    if (elsewhere.includes(action) && !target.closest("[data-pane=tabs] > [role]")) fillWorkbench();
    if (["tab", "witness", "compare", "tune"].includes(action) && root.querySelector(".xf-form")) {
      root.classList.add("xf-shared");
    }
    if (["insert-cell", "open-beside"].includes(action) && root.popover) fillWindow(false);
  });
}
