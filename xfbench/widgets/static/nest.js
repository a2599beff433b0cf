/** The nest under the pointer: its links to the source and the code, and dragging loops. */

const ROWS = "[data-pane=nest] .xf-row";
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

function statementsOf(row) {
  return row?.dataset.statements?.split(" ") ?? [];
}

/** The smallest row that is in sight, of those that a line of the code belongs to. */
function rowOfLine(rows, number) {
  const around = (row) => row.dataset.lines && span(row)[0] <= number && number <= span(row)[1];
  const length = (row) => span(row)[1] - span(row)[0];
  return rows.filter(around).sort((a, b) => length(a) - length(b))[0];
}

/**
 * Light a line of the source, its rows of the nest and their code, whichever is pointed at.
 * Returns a function that does so again, for panes that have been redrawn.
 */
export function connectLinks(root, source) {
  let pointed = root;
  const light = (target, scroll) => {
    pointed = target;
    for (const lit of root.querySelectorAll(".xf-linked")) lit.classList.remove("xf-linked");
    const [line, written] = [target.closest(LINES), source.statementsAt(target)];
    const all = () => [...root.querySelectorAll(ROWS)].filter((row) => row.checkVisibility());
    let rows = [target.closest(ROWS)];
    if (line) rows = [rowOfLine(all(), Number(line.dataset.line))];
    else if (written) rows = all().filter((row) => statementsOf(row).some((id) => written.includes(id)));
    rows = rows.filter(Boolean);
    source.light(written ?? statementsOf(rows[0]), scroll && !written);
    if (!rows.length) return;
    // The code is not that of a text that is still to be applied.
    const code = root.querySelector(".xf-unapplied") ? [] : [...root.querySelectorAll(LINES)];
    const own = (row) => (row.dataset.lines ? code.slice(span(row)[0] - 1, span(row)[1]) : []);
    const lines = line ? [line] : rows.flatMap(own);
    for (const element of [...rows, ...lines]) element.classList.add("xf-linked");
    if (scroll && (line || written)) reveal(rows[0]);
    if (scroll && !line) reveal(lines[0]);
  };
  for (const type of ["mouseover", "focusin", "mouseleave"]) {
    root.addEventListener(type, ({ target }) => light(target, true));
  }
  return () => light(pointed, false);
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
