/** Working from the keyboard, inside a notebook that has uses of its own for every key. */

const STEPS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };
const TEXT = "textarea, input:not([type=checkbox], [type=range])";

/** Answer the keys that are pressed under `root`. */
export function connectKeyboard(root, send) {
  let inChord = false;
  root.addEventListener("keydown", (event) => {
    if (["Alt", "Control", "Meta", "Shift"].includes(event.key)) return;
    const endsChord = inChord;
    inChord = event.altKey && event.code === "KeyX";
    if (endsChord) return;
    if (shortcut(root, event, send) || move(event)) {
      event.preventDefault();
      event.stopPropagation();
    } else if (!forNotebook(event)) {
      // Else "d d" on a button would delete the cell.
      event.stopPropagation();
    }
  });
  root.addEventListener("focusin", ({ target }) => {
    const group = target.closest("[data-roving]");
    if (group && members(group).includes(target)) rove(group, target);
  });
}

function forNotebook({ key, altKey, ctrlKey, metaKey, shiftKey }) {
  return altKey || ctrlKey || metaKey || key === "Escape" || (shiftKey && key === "Enter");
}

function shortcut(root, event, send) {
  const { target, key } = event;
  if (key === "Escape" && root.querySelector(".xf-inspector")) {
    send({ action: "dismiss" });
  } else if ((event.ctrlKey || event.metaKey) && /^[zy]$/i.test(key) && !target.matches(TEXT)) {
    send({ action: event.shiftKey || key === "y" ? "redo" : "undo" });
  } else if (event.altKey && target.dataset.loop && /^Arrow(Up|Down)$/.test(key)) {
    send({ action: "nudge", loop: target.dataset.loop, by: STEPS[key] });
  } else if (target.matches("g[role=button]") && (key === "Enter" || key === " ")) {
    target.dispatchEvent(new MouseEvent("click", { bubbles: true }));
  } else {
    return false;
  }
  return true;
}

function members(group) {
  return [...group.querySelectorAll("button, summary, g[role=button]")];
}

/** Arrow keys move within a group; a tab is chosen by coming to it. */
function move({ target, key, altKey }) {
  const group = target.closest("[data-roving]");
  const shown = group ? members(group).filter((member) => member.checkVisibility()) : [];
  const at = shown.indexOf(target);
  const to = { Home: 0, End: shown.length - 1 }[key] ?? at + STEPS[key];
  if (at < 0 || altKey || Number.isNaN(to)) return false;
  const next = shown.at(to % shown.length);
  next.focus();
  if (next.getAttribute("role") === "tab") next.click();
  return true;
}

function rove(group, stop) {
  for (const member of members(group)) member.setAttribute("tabindex", member === stop ? 0 : -1);
}

/** Make each group one stop for the Tab key. */
export function placeTabStops(scope) {
  for (const group of scope.querySelectorAll("[data-roving]")) {
    const all = members(group);
    const marks = [":focus", "[aria-selected=true], [aria-current], .xf-selected", "*"];
    rove(group, marks.map((mark) => all.find((m) => m.matches(mark))).find(Boolean));
  }
}
