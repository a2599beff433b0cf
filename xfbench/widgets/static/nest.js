/** The nest under the pointer: its links to the source and the code, and dragging loops. */

const ROWS = "[data-pane=nest] .xf-row";
const LINES = ".xf-listing [data-line]";

/** Whether some of `element` shows in the box that scrolls it. */
export function inSight(element) {
  const [inner, outer] = [element, element?.closest(".xf-scroll")].map((e) => e?.getBoundingClientRect());
  return Boolean(outer) && inner.bottom > outer.top && inner.top < outer.bottom;
}

/** Scroll the box that holds `element`, and never the notebook. */
export function reveal(element) {
  const box = element?.closest(".xf-scroll");
  if (!box) return;
  const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 4;
  }
}

function statementsOf(row) {
  return row?.dataset.statements?.split(" ") ?? [];
}

/** A function that gives the first and last line of each stretch of the code that a row stands for. */
function spansIn(root) {
  const listing = root.querySelector(".xf-listing");
  // The code is not that of a text that is still to be applied.
  if (!listing || root.querySelector(".xf-unapplied")) return () => [];
  const own = JSON.parse(listing.dataset.spans ?? "null");
  if (own) return (row) => statementsOf(row).flatMap((id) => (Array.isArray(own[id]) ? own[id] : []));
  return ({ dataset: { lines } }) => (lines ? [lines.split(" ").map(Number)] : []);
}

/** The rows with the shortest stretch round a line of the code. */
function rowsOfLine(rows, spans, number) {
  const around = (row) => spans(row).filter(([first, last]) => first <= number && number <= last);
  const lengths = rows.map((row) => Math.min(...around(row).map(([first, last]) => last - first)));
  const least = Math.min(...lengths);
  return rows.filter((_, n) => lengths[n] === least && least < Infinity);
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
    const spans = spansIn(root);
    let rows = [target.closest(ROWS)].filter(Boolean);
    if (line) rows = rowsOfLine(all(), spans, Number(line.dataset.line));
    else if (written) rows = all().filter((row) => statementsOf(row).some((id) => written.includes(id)));
    source.light(written ?? rows.flatMap(statementsOf), scroll && !written);
    if (!rows.length) return;
    const code = [...root.querySelectorAll(LINES)];
    const lines = line ? [line] : rows.flatMap(spans).flatMap(([a, b]) => code.slice(a - 1, b));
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
