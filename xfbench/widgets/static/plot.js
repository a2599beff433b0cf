/** The Domain tab's plot. */

import { library } from "./libraries.js";

const CONFIG = {
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "resetViews"]],
};
const PLAY_MS = 6000;
const MOST_FRAMES = 80;
const SOLID_SHAPE = 1.5;
const GLIDE_MS = 600;
const MOST_MOVING = 1200;

/** Keeps the plot under `root` the same as the model's. */
export class Plot {
  constructor(root, model) {
    Object.assign(this, { root, model });
    this.sizing = new ResizeObserver(([{ target }]) => {
      if (this.size !== `${target.clientWidth} ${target.clientHeight}`) this.draw(true);
    });
    // JupyterLab names its theme on the body, and the style sheet follows a moment later.
    this.theming = new MutationObserver(() => setTimeout(() => this.draw(true), 200));
    this.theming.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
    root.addEventListener("click", ({ target }) => {
      if (target.hasAttribute("data-play")) this.timer ? this.stop() : this.play();
    });
  }

  async draw(again = false) {
    if (!this.Plotly && this.root.querySelector("[data-plot]")) {
      this.Plotly = (await library(this.model, "plotly")).default;
    }
    const [element, figure] = [this.root.querySelector("[data-plot]"), this.model.get("_plot")];
    if (element !== this.element) this.attach(element);
    if (!element?.clientWidth || !figure.data) return;
    if (again || figure !== this.drawn) {
      this.stop();
      this.drawn = figure;
      const { data, layout } = structuredClone(figure);
      const { color, fontFamily } = getComputedStyle(element);
      Object.assign(layout.font, { color, family: fontFamily });
      layout.modebar = { bgcolor: "rgba(0,0,0,0)", color: "#888", activecolor: color };
      this.size = `${element.clientWidth} ${element.clientHeight}`;
      const size = { width: element.clientWidth, height: element.clientHeight };
      // plotly fits a solid to the height alone.
      const [lengths, share] = [layout.scene?.aspectratio ?? {}, size.width / size.height / SOLID_SHAPE];
      for (const axis of Object.keys(lengths)) lengths[axis] *= Math.min(share, 1);
      await this.Plotly.react(element, data, { ...layout, ...size }, CONFIG);
      this.glide(element, data[0].customdata, again);
    }
  }

  /** Move each point from where it was in the last plot, unless that is to be skipped. */
  glide(element, names, skip) {
    const [before, dots] = [this.places, element.querySelector(".trace")?.querySelectorAll(".point")];
    const still = skip || matchMedia("(prefers-reduced-motion)").matches || names.length > MOST_MOVING;
    this.places = new Map();
    dots?.forEach((dot, n) => {
      const { e: x, f: y } = dot.transform.baseVal.consolidate()?.matrix ?? {};
      const [u, v] = before?.get(names[n]) ?? [x, y];
      if (names[n]) this.places.set(names[n], [x, y]);
      if (still || (u === x && v === y)) return;
      dot.animate({ translate: [`${u - x}px ${v - y}px`, "0 0"] }, { duration: GLIDE_MS, easing: "ease" });
    });
  }

  attach(element) {
    this.stop();
    this.sizing.disconnect();
    if (this.element) this.Plotly.purge(this.element);
    if (element) this.sizing.observe(element);
    [this.element, this.drawn] = [element, undefined];
  }

  /** Let the points appear in the order in which they run. */
  play() {
    if (!this.drawn) return;
    const { meta: times, marker } = this.drawn.data[0];
    const count = times.reduce((a, b) => Math.max(a, b), 0) + 1;
    const frames = Math.min(count, MOST_FRAMES);
    let frame = 0;
    const show = () => {
      frame += 1;
      if (frame > frames) return this.stop();
      const [from, to] = [((frame - 1) * count) / frames, (frame * count) / frames];
      this.resize(times.map((t) => (t >= to ? 2 : t >= from ? marker.size * 1.5 : marker.size)));
      this.timer = setTimeout(show, Math.min(PLAY_MS / frames, 400));
    };
    this.root.querySelector("[data-play]").setAttribute("aria-pressed", "true");
    show();
  }

  stop() {
    if (!this.timer) return;
    clearTimeout(this.timer);
    this.timer = undefined;
    this.root.querySelector("[data-play]")?.setAttribute("aria-pressed", "false");
    this.resize(this.drawn.data[0].marker.size);
  }

  resize(sizes) {
    if (this.element?.data) this.Plotly.restyle(this.element, { "marker.size": [sizes] }, [0]);
  }

  close() {
    this.theming.disconnect();
    this.attach(null);
  }
}
