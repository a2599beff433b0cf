/** Panning and zooming the dependence graph. */

const LEAST_TO_FIT = 0.6;
const LEGIBLE = 0.8;
const PANS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const prepared = new WeakSet();

/** Bring to life each viewport under `root` that is new. */
export function prepareViewports(root) {
  for (const viewport of root.querySelectorAll(".xf-viewport")) {
    if (!prepared.has(viewport)) connect(viewport);
    prepared.add(viewport);
  }
}

function connect(viewport) {
  const picture = viewport.querySelector("svg");
  const [width, height] = [picture.width.baseVal.value, picture.height.baseVal.value];
  let [x, y, scale] = [0, 0, 1];
  const pan = (right, down) => {
    [x, y] = [x + right, y + down];
    picture.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  };
  const zoom = (factor, atX = viewport.clientWidth / 2, atY = viewport.clientHeight / 2) => {
    const ratio = Math.min(Math.max(scale * factor, 0.02), 4) / scale;
    scale *= ratio;
    pan((x - atX) * (ratio - 1), (y - atY) * (ratio - 1));
  };
  const fit = (least) => {
    const { clientWidth, clientHeight } = viewport;
    scale = Math.max(Math.min(clientWidth / width, clientHeight / height, 1), least);
    [x, y] = [(clientWidth - width * scale) / 2, Math.max((clientHeight - height * scale) / 2, 0)];
    pan(0, 0);
  };
  const centre = (node) => {
    const [inner, outer] = [node.getBoundingClientRect(), viewport.getBoundingClientRect()];
    const middle = (box) => [box.x + box.width / 2, box.y + box.height / 2];
    const [right, down] = middle(outer).map((value, axis) => value - middle(inner)[axis]);
    if (Math.abs(right) > outer.width * 0.4 || Math.abs(down) > outer.height * 0.4) pan(right, down);
  };
  // A large graph starts at a size that can be read, at what is violated or else at its top.
  const start = new ResizeObserver(() => {
    if (!viewport.clientWidth) return;
    start.disconnect();
    fit(0);
    if (scale >= LEAST_TO_FIT) return;
    fit(LEGIBLE);
    centre(picture.querySelector(".violated") ?? picture.querySelector(".node"));
    if (y > 0) pan(0, -y);
  });
  start.observe(viewport);

  viewport.addEventListener("click", ({ target }) => {
    const factor = target.dataset.zoom;
    if (factor) factor === "fit" ? fit(0) : zoom(Number(factor));
  });
  viewport.addEventListener("wheel", (event) => {
    // The plain wheel scrolls the notebook, until the graph is clicked.
    if (!event.ctrlKey && !viewport.matches(":focus-within")) return;
    event.preventDefault();
    const box = viewport.getBoundingClientRect();
    zoom(Math.exp(-event.deltaY / 500), event.clientX - box.x, event.clientY - box.y);
  });
  viewport.addEventListener("pointerdown", (event) => {
    if (event.target.closest("button, [role=button]")) return;
    viewport.setPointerCapture(event.pointerId);
  });
  viewport.addEventListener("pointermove", (event) => {
    if (viewport.hasPointerCapture(event.pointerId)) pan(event.movementX, event.movementY);
  });
  viewport.addEventListener("keydown", (event) => {
    if (event.target === viewport && PANS[event.key]) pan(...PANS[event.key].map((n) => 40 * n));
    else if ("+=-".includes(event.key)) zoom(event.key === "-" ? 0.8 : 1.25);
    else return;
    event.preventDefault();
  });
  picture.addEventListener("focusin", ({ target }) => target.matches(":focus-visible") && centre(target));
  for (const type of ["pointerover", "focusin", "pointerleave", "focusout"]) {
    picture.addEventListener(type, ({ target }) => {
      single(picture, /leave|out/.test(type) ? null : target.closest(".node"));
    });
  }
}

/** Fade all but `node`, its edges and its neighbours; with no node, nothing. */
function single(picture, node) {
  const parts = [...picture.querySelectorAll("[data-nodes]")];
  const ends = (part) => part.dataset.nodes.split(" ");
  const own = parts.filter((part) => ends(part).includes(node?.dataset.nodes));
  const near = new Set(own.flatMap(ends));
  for (const part of parts) {
    const kept = !node || own.includes(part) || near.has(part.dataset.nodes);
    part.classList.toggle("xf-faded", !kept);
  }
}
