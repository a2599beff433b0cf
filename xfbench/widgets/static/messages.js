/** An error appears next to the control that was last used, which is where the user is looking. */

const GAP = 4;

/** Returns a function to call after each painting. */
export function errorPlacer(root) {
  let used = null;
  const remember = ({ target }) => {
    const control = target.closest?.("button, input, select");
    if (!control || control.closest(".xf-error")) return;
    // Relative to the workbench, since the control may be gone and the page scrolled by then.
    const [own, all] = [control.getBoundingClientRect(), root.getBoundingClientRect()];
    used = { left: own.left - all.left, top: own.top - all.top, bottom: own.bottom - all.top };
  };
  for (const type of ["pointerdown", "keydown", "change"]) root.addEventListener(type, remember, true);
  return () => {
    const error = root.querySelector("[data-pane=notices] > .xf-error");
    root.classList.toggle("xf-pointed", Boolean(used));
    if (!error?.offsetParent || !used) return;
    const [all, parent] = [root, error.offsetParent].map((e) => e.getBoundingClientRect());
    const floor = Math.min(all.height, window.innerHeight - all.top - 30);
    const below = used.bottom + GAP + error.offsetHeight <= floor;
    const top = below ? used.bottom + GAP : Math.max(used.top - GAP - error.offsetHeight, 0);
    const left = Math.max(Math.min(used.left, all.width - error.offsetWidth - GAP), GAP);
    root.style.setProperty("--xf-error-top", `${top + all.top - parent.top}px`);
    root.style.setProperty("--xf-error-left", `${left + all.left - parent.left}px`);
  };
}
