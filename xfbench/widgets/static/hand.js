/**
 * Skewing and tiling by dragging on the Domain plot. The colours are a hint from the arrows that
 * are drawn; the step is proved like any other once it is taken.
 */

const SVG = "http://www.w3.org/2000/svg";
const PIXELS_A_FACTOR = 60;
const MOST_FACTOR = 4;

function shape(name, attributes) {
  const element = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

/** The points and the arrows of a figure, each place as [down, across]. */
function contents({ data }) {
  const places = ({ x, y }) => x.map((across, n) => [y[n], across]);
  const ends = data.filter(({ name }) => name?.endsWith("dependences")).flatMap(places);
  const arrows = ends.flatMap((place, n) => (n % 3 ? [] : [[place, ends[n + 1]]]));
  return { points: places(data[0]), colours: data[0].marker.color, arrows };
}

/** A drag across the page skews the loop that runs across by the other, and one down that other. */
function skewing({ loops }, pixels) {
  const moved = Math.abs(pixels[0]) > Math.abs(pixels[1]) ? 0 : 1;
  const wanted = Math.round(pixels[moved] / PIXELS_A_FACTOR);
  const factor = Math.max(-MOST_FACTOR, Math.min(wanted, MOST_FACTOR));
  const [iname, by] = [loops[moved], loops[1 - moved]];
  const move = (place) => place.with(moved, place[moved] + factor * place[1 - moved]);
  return {
    step: factor ? ["skew", { iname, by, factor }] : null,
    words: factor ? `Skew ${iname} by ${factor}·${by}` : "Drag further to skew",
    red: "point backwards along a loop, and so forbid tiling",
    move,
    isGood: (from, to) => move(from).every((value, axis) => value <= move(to)[axis]),
  };
}

/** The stretch that is dragged over is one tile. */
function tiling({ loops, order }, _, units) {
  const sizes = units.map((length) => Math.max(Math.round(Math.abs(length)), 1));
  const inOrder = (pair) => order.map((axis) => pair[axis]);
  const time = (place) => [...inOrder(place.map((v, axis) => Math.floor(v / sizes[axis]))), ...inOrder(place)];
  const isTile = sizes[0] * sizes[1] > 1;
  return {
    step: isTile ? ["tile", { inames: inOrder(loops).join(","), sizes: inOrder(sizes) }] : null,
    words: isTile ? `Tile ${inOrder(loops).join(", ")} by ${inOrder(sizes).join(" × ")}` : "Drag out a tile",
    red: "would run in the wrong order",
    move: (place) => place,
    isGood: (from, to) => (time(to).map((v, n) => v - time(from)[n]).find(Boolean) ?? 0) >= 0,
    sizes,
  };
}

/** Draw what `trial` makes of the points. `box` is the plot's area, and `ranges` its axes' ends. */
function sketch(canvas, { points, colours, arrows }, trial, box, ranges) {
  const moved = points.map(trial.move);
  const spans = ranges.map(([low, high], axis) => {
    const values = moved.map((place) => place[axis]);
    return [Math.min(low, Math.min(...values) - 0.6), Math.max(high, Math.max(...values) + 0.6)];
  });
  const at = (value, axis) =>
    box[axis][0] + (box[axis][1] * (value - spans[axis][0])) / (spans[axis][1] - spans[axis][0]);
  const radius = Math.max(Math.min(...[0, 1].map((axis) => (at(1, axis) - at(0, axis)) / 4), 7), 1.5);
  const shapes = (trial.sizes ?? []).flatMap((size, axis) => {
    const [first, last] = [Math.ceil(spans[axis][0] / size), Math.floor((spans[axis][1] + 0.5) / size)];
    return Array.from({ length: Math.max(last - first + 1, 0) }, (_, n) => {
      const [line, [start, length]] = [at((first + n) * size - 0.5, axis), box[1 - axis]];
      const d = axis ? `M${line} ${start}v${length}` : `M${start} ${line}h${length}`;
      return shape("path", { d, class: "xf-cut" });
    });
  });
  let bad = 0;
  for (const [from, to] of arrows) {
    const [[y, x], [v, u]] = [from, to].map((place) => trial.move(place).map(at));
    const [length, isGood] = [Math.hypot(u - x, v - y) - radius, trial.isGood(from, to)];
    const transform = `translate(${x} ${y}) rotate(${(Math.atan2(v - y, u - x) * 180) / Math.PI})`;
    const d = `M0 0H${length}m-6 -3l6 3l-6 3`;
    shapes.push(shape("path", { d, transform, class: isGood ? "xf-good" : "xf-bad" }));
    bad += !isGood;
  }
  moved.forEach(([y, x], n) => {
    shapes.push(shape("circle", { cx: at(x, 1), cy: at(y, 0), r: radius, fill: colours[n] }));
  });
  const words = shape("text", { x: 8, y: 16 });
  words.textContent = trial.words + (bad ? `. Red arrows ${trial.red}.` : "");
  canvas.replaceChildren(...shapes, words);
}

/** While the button Skew or Tile is down, a drag on the `plot` under `root` takes that step. */
export function connectHand(root, plot, send) {
  const choose = (tool) => {
    if (tool) root.dataset.hand = tool;
    else delete root.dataset.hand;
  };
  root.addEventListener("click", ({ target }) => {
    const { tool } = target.dataset;
    if (tool && target.ariaDisabled !== "true") choose(root.dataset.hand === tool ? undefined : tool);
  });
  const begin = (down) => {
    const button = root.querySelector(`[data-tool="${root.dataset.hand}"][data-plane]`);
    const { element, drawn } = plot;
    if (!button || !drawn || down.button || !element.contains(down.target)) return;
    down.preventDefault();
    down.stopPropagation();
    const [plane, shown] = [JSON.parse(button.dataset.plane), contents(drawn)];
    const [outer, area] = [element, element.querySelector(".nsewdrag")].map((e) => e.getBoundingClientRect());
    const box = [[area.y - outer.y, area.height], [area.x - outer.x, area.width]];
    const ranges = [element.layout.yaxis.range.toReversed(), element.layout.xaxis.range];
    const canvas = element.appendChild(shape("svg", { class: "xf-sketch", tabindex: -1 }));
    let trial;
    const follow = ({ clientX, clientY }) => {
      const pixels = [clientY - down.clientY, clientX - down.clientX];
      const units = pixels.map((p, axis) => (p * (ranges[axis][1] - ranges[axis][0])) / box[axis][1]);
      trial = { skew: skewing, tile: tiling }[button.dataset.tool](plane, pixels, units);
      sketch(canvas, shown, trial, box, ranges);
    };
    canvas.setPointerCapture(down.pointerId);
    canvas.focus({ preventScroll: true });
    canvas.addEventListener("pointermove", follow);
    canvas.addEventListener("pointercancel", () => canvas.remove());
    canvas.addEventListener("keydown", (event) => {
      if (event.key !== "Escape") return;
      event.stopPropagation();
      button.focus();
      canvas.remove();
    });
    canvas.addEventListener("pointerup", () => {
      if (trial.step) {
        send({ action: "by_hand", node: plane.node, loops: plane.loops, step: trial.step });
        choose();
      }
      canvas.remove();
    });
    follow(down);
  };
  root.addEventListener("pointerdown", begin, true);
}
