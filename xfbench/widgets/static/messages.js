/** Messages appear where the user is looking: errors by the control last used, the rest in view. */

const GAP = 4;
const FLOAT_MS = 12000;

/** Returns a function to call after each painting. */
export function messagePlacer(root) {
  const [placeError, floatNews] = [errorPlacer(root), newsFloater(root)];
  return () => {
    placeError();
    floatNews();
  };
}

/** The top of what can be seen of the notebook. */
function ceiling(root) {
  for (let e = root; e && e !== document.documentElement; e = e.parentElement) {
    if (e.scrollTop > 0) return Math.max(e.getBoundingClientRect().top, 0);
  }
  return 0;
}

/** A new banner whose place is scrolled out of view floats in, until the user does something. */
function newsFloater(root) {
  let known = null;
  const floating = new Map();
  const settle = ({ target }) => {
    if (target.closest?.(".xf-banner")) return;
    floating.forEach((animation) => animation.cancel());
    floating.clear();
  };
  for (const type of ["pointerdown", "keydown", "wheel"]) {
    root.addEventListener(type, settle, { passive: true });
  }
  return () => {
    const banners = [...root.querySelectorAll(".xf-banner")];
    const fresh = banners.filter((banner) => known && !known.has(banner.textContent));
    known = new Set(banners.map((banner) => banner.textContent));
    if (!fresh.length) return;
    fresh.find((banner) => banner.closest("form"))?.scrollIntoView({ block: "nearest" });
    let top = ceiling(root);
    for (const banner of banners.filter((b) => !b.matches(".xf-error"))) {
      if (!fresh.includes(banner) && floating.get(banner)?.playState !== "running") continue;
      floating.get(banner)?.cancel();
      const { top: own, height } = banner.getBoundingClientRect();
      if (own >= top || root.getBoundingClientRect().bottom < top + height) continue;
      const look = { translate: `0 ${top - own}px`, zIndex: 10, boxShadow: "0 2px 8px #0006" };
      floating.set(banner, banner.animate([look, look], FLOAT_MS));
      top += height;
    }
  };
}

function errorPlacer(root) {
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
