/** The nest under the pointer: its link to the OpenCL lines, and dragging loops. */

const ROWS = "[data-pane=nest] [data-lines]";
const LINES = ".xf-opencl [data-line]";

/** Scroll the box that holds `element`, and never the notebook. */
export function reveal(element) {
  const box = element?.closest(".xf-scroll");
  if (!box) return;
  const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 4;
  }
}

function span(row) {
  return row.dataset.lines.split(" ").map(Number);
}

/** Light up a row of the nest and its lines, whichever of them is pointed at or has the focus. */
export function connectLinks(root) {
  const light = ({ target }) => {
    for (const lit of root.querySelectorAll(".xf-linked")) lit.classList.remove("xf-linked");
    const line = target.closest(LINES);
    const number = Number(line?.dataset.line);
    const around = (row) => span(row)[0] <= number && number <= span(row)[1];
    const length = (row) => span(row)[1] - span(row)[0];
    const row = line
      ? [...root.querySelectorAll(ROWS)].filter(around).sort((a, b) => length(a) - length(b))[0]
      : target.closest(ROWS);
    if (!row) return;
    const [first, last] = line ? [number, number] : span(row);
    const lines = [...root.querySelectorAll(LINES)].slice(first - 1, last);
    for (const element of [row, ...lines]) element.classList.add("xf-linked");
    reveal(line ? row : lines[0]);
  };
  for (const type of ["mouseover", "focusin", "mouseleave"]) root.addEventListener(type, light);
}

/** A loop that is dropped on another takes its place. */
export function connectDragging(root, send) {
  let dragged;
  const loopAt = ({ target }) => {
    const row = target.closest?.("[data-pane=nest] .xf-row");
    const loop = target.closest?.("[data-loop]") ?? row?.querySelector("[data-loop]");
    return dragged && loop && loop.dataset.loop !== dragged ? loop : undefined;
  };
  const mark = (loop) => {
    root.querySelector(".xf-target")?.classList.remove("xf-target");
    loop?.closest(".xf-row").classList.add("xf-target");
  };
  root.addEventListener("dragstart", (event) => {
    dragged = event.target.closest?.(".xf-row")?.querySelector("[data-loop]")?.dataset.loop;
    dragged = event.target.dataset?.loop ?? dragged;
    if (dragged) event.dataTransfer.setData("application/x-xfbench-loop", dragged);
  });
  for (const type of ["dragenter", "dragover"]) {
    root.addEventListener(type, (event) => {
      mark(loopAt(event));
      if (dragged) event.stopPropagation();
      if (loopAt(event)) event.preventDefault();
    });
  }
  root.addEventListener("drop", (event) => {
    const onto = loopAt(event);
    if (!onto) return;
    event.preventDefault();
    event.stopPropagation();
    send({ action: "reorder", loop: dragged, onto: onto.dataset.loop });
  });
  root.addEventListener("dragend", () => {
    dragged = undefined;
    mark();
  });
}

/** Mark in the nest what the inspector is about. */
export function markSelection(root) {
  const subject = root.querySelector(".xf-inspector")?.dataset.about;
  for (const name of root.querySelectorAll("[data-subject]")) {
    name.classList.toggle("xf-selected", name.dataset.subject === subject);
  }
}
