/** `<xf-player data-films>` plays what film.py packs. It needs nothing else on the page. */

if (!customElements.get("xf-player")) {
  const [READ, WRITE, RUN] = [0, 1, 2];
  const COLOURS = ["#2f8be6", "#f08a17", "#2fa84f"];
  const KINDS = { domain: "iterations", local: "local", private: "private, of work item 0" };
  const STYLE = `
    :host { display: block; --faint: var(--xf-faint, #666); --rule: var(--xf-rule, #ccc); }
    .bar { align-items: center; display: flex; flex-wrap: wrap; gap: 6px; margin: 4px 0 8px; }
    .bar input { flex: 1; min-width: 80px; accent-color: var(--xf-brand, #1976d2); }
    button, select { background: var(--xf-page, #fff); border: 1px solid var(--rule); border-radius: 3px;
      color: inherit; cursor: pointer; font: inherit; height: 24px; padding: 0 8px; }
    button.play { min-width: 56px; }
    .key, .remark, figcaption span { color: var(--faint); font-size: 11px; }
    .key i { border-radius: 2px; display: inline-block; height: 9px; margin: 0 3px 0 8px; width: 9px; }
    .films { display: grid; gap: 16px; grid-template-columns: repeat(auto-fit, minmax(250px, 1fr)); }
    h4 { font-size: 1em; margin: 0; }
    .now { color: var(--faint); margin: 2px 0 6px; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
    .fault { border-left: 3px solid #e53935; background: #e5393518; margin: 6px 0; padding: 4px 8px; }
    .grids { align-items: flex-start; display: flex; flex-wrap: wrap; gap: 8px 14px; }
    figure { margin: 0; max-width: 100%; }
    canvas { display: block; max-width: 100%; }
    .nest { border: 1px solid var(--rule); border-radius: 3px; margin-top: 10px; max-height: 165px;
      overflow: auto; position: relative; }
    .nest, figcaption b { font: 12px / 1.5 var(--xf-mono, monospace); }
    .nest div { min-width: max-content; padding-right: 6px; white-space: pre; }
    .nest em { color: var(--xf-violet, #7e57c2); font-style: normal; margin-left: 8px; }
    .nest .current { background: #f08a1738; box-shadow: inset 3px 0 #f08a17; }`;

  const make = (name, properties, ...children) => {
    const element = Object.assign(document.createElement(name), properties);
    element.append(...children);
    return element;
  };

  /** One array. Further axes lie side by side as slices. It aims at `room` pixels each way. */
  class Grid {
    constructor({ name, kind, shape, events }, room) {
      this.kind = kind;
      this.size = shape.reduce((a, b) => a * b, 1);
      let sum = 0;
      this.events = Float64Array.from(events, (difference) => (sum += difference));
      [this.rows, this.columns] = [shape.at(-2) ?? 1, shape.at(-1) ?? 1];
      if (shape.length === 1 && this.size > 64) [this.rows, this.columns] = [Math.ceil(this.size / 32), 32];
      const slices = Math.ceil(this.size / (this.rows * this.columns));
      this.across = Math.min(slices, Math.max(1, Math.floor(72 / (this.columns + 1))));
      const width = this.across * (this.columns + 1) - 1;
      const height = Math.ceil(slices / this.across) * (this.rows + 1) - 1;
      this.side = Math.max(3, Math.min(16, Math.floor(room / Math.max(height, Math.min(width, 40), 10))));
      this.scale = Math.ceil(devicePixelRatio);
      const pixels = { width: width * this.side * this.scale, height: height * this.side * this.scale };
      this.canvas = make("canvas", { ...pixels, role: "img", ariaLabel: name });
      this.canvas.style.width = `${width * this.side}px`;
      const remark = KINDS[kind] ?? shape.join(" × ");
      const caption = make("figcaption", {}, make("b", {}, name), " ", make("span", {}, remark));
      this.element = make("figure", {}, caption, this.canvas);
      this.total = new Int32Array(this.size);
      for (const event of this.events) this.total[event % this.size] += 1;
    }

    /** `since` is the frame at which the present work-group started, with fresh memory. */
    draw(frame, since, faulty) {
      const { size, side, rows, columns, across } = this;
      const first = this.kind === "local" || this.kind === "private" ? since : 0;
      const last = [READ, WRITE, RUN].map(() => new Int32Array(size).fill(-1));
      const done = new Int32Array(size);
      for (const event of this.events) {
        const when = Math.floor(event / size / 3);
        if (when > frame) break;
        if (when >= first) last[Math.floor(event / size) % 3][event % size] = when;
        done[event % size] += 1;
      }
      const pen = this.canvas.getContext("2d");
      pen.reset();
      pen.scale(this.scale, this.scale);
      const gap = side > 4 ? 1 : 0.5;
      for (let cell = 0; cell < size; cell += 1) {
        if (this.kind === "domain" && !this.total[cell]) continue;
        const slice = Math.floor(cell / (rows * columns));
        const x = ((slice % across) * (columns + 1) + (cell % columns)) * side;
        const y = (Math.floor(slice / across) * (rows + 1) + (Math.floor(cell / columns) % rows)) * side;
        const paint = (colour, alpha) => {
          Object.assign(pen, { fillStyle: colour, globalAlpha: alpha });
          pen.fillRect(x, y, side - gap, side - gap);
        };
        paint("#888", 0.18);
        const event = [WRITE, READ, RUN].reduce((a, b) => (last[b][cell] > last[a][cell] ? b : a));
        const age = frame - last[event][cell];
        const faded = event === RUN ? 0.15 + (0.35 * done[cell]) / this.total[cell] : 0.2 + 0.3 * 0.93 ** age;
        if (last[event][cell] >= 0) paint(COLOURS[event], age ? faded : 1);
        if (cell === faulty) paint("#e53935", 1);
      }
    }
  }

  class Film {
    constructor({ title, remark, lines, grids, frames, ending }, room) {
      Object.assign(this, { frames, ending });
      this.grids = grids.map((grid) => new Grid(grid, room));
      this.lines = lines.map(([depth, text, tag]) =>
        make("div", {}, " " + "  ".repeat(depth) + text, tag ? make("em", {}, tag) : ""),
      );
      this.now = make("p", { className: "now" });
      this.fault = make("p", { className: "fault", hidden: true }, ending?.text ?? "");
      this.nest = make("div", { className: "nest" }, ...this.lines);
      const pictures = make("div", { className: "grids" }, ...this.grids.map((g) => g.element));
      const parts = [make("h4", {}, title), this.now, pictures, this.fault, this.nest];
      this.element = make("section", {}, ...parts, make("p", { className: "remark" }, remark));
    }

    show(frame) {
      const [line, caption] = this.frames[frame] ?? [-1, "Nothing runs at these sizes."];
      const since = this.frames.findLastIndex(([, , starts], number) => starts && number <= frame);
      const ended = this.ending && frame >= this.frames.length - 1;
      this.now.textContent = this.now.title = caption;
      this.fault.hidden = !ended;
      this.grids.forEach((grid, number) =>
        grid.draw(frame, since, ended && this.ending.grid === number ? this.ending.cell : -1),
      );
      this.lines.forEach((row, number) => row.classList.toggle("current", number === line));
      const top = this.lines[line]?.offsetTop - this.nest.scrollTop;
      if (top < 0 || top > this.nest.clientHeight - 18) this.nest.scrollTop += top - 70;
    }
  }

  class Player extends HTMLElement {
    static observedAttributes = ["data-films"];

    async attributeChangedCallback(name, old, packed) {
      this.pause();
      const bytes = new Blob([Uint8Array.from(atob(packed), (c) => c.charCodeAt(0))]);
      const text = bytes.stream().pipeThrough(new DecompressionStream("gzip"));
      const films = await new Response(text).json();
      // A crowd of arrays is drawn smaller, so that the current line stays in sight.
      const count = films.flatMap((film) => film.grids).length;
      const room = count > 8 ? 100 : count > 4 ? 130 : 170;
      if (packed === this.dataset.films) this.build(films.map((film) => new Film(film, room)));
    }

    disconnectedCallback() {
      this.pause();
    }

    build(films) {
      this.films = films;
      this.last = Math.max(1, ...films.map((film) => film.frames.length)) - 1;
      const move = (by) => () => this.pause().seek(this.frame + by);
      const toggle = () => (this.timer ? this.pause() : this.play());
      this.button = make("button", { className: "play", onclick: toggle }, "Play");
      this.slider = make("input", { type: "range", min: 0, max: this.last, ariaLabel: "Time" });
      this.slider.oninput = () => this.pause().seek(this.slider.valueAsNumber);
      const speeds = [2, 8, 30, 120].map((rate) => new Option(`${rate} a second`, rate));
      this.speed = make("select", { ariaLabel: "Moves a second" }, ...speeds);
      this.speed.selectedIndex = [15, 120, 900].filter((length) => this.last > length).length;
      const key = ["read", "written", "runs"].flatMap((word, event) => [
        make("i", { style: `background: ${COLOURS[event]}` }),
        word,
      ]);
      const bar = make(
        "div",
        { className: "bar" },
        this.button,
        make("button", { ariaLabel: "Step back", title: "Step back", onclick: move(-1) }, "‹"),
        make("button", { ariaLabel: "Step on", title: "Step on", onclick: move(1) }, "›"),
        this.slider,
        this.speed,
        make("span", { className: "key" }, ...key),
      );
      const stage = make("div", { className: "films" }, ...films.map((film) => film.element));
      const root = this.shadowRoot ?? this.attachShadow({ mode: "open" });
      root.replaceChildren(make("style", {}, STYLE), bar, stage);
      this.seek(films[0].ending ? this.last : Math.min(1, this.last));
    }

    /** Films of different lengths keep pace, and so end together. */
    seek(frame) {
      this.slider.value = this.frame = Math.max(0, Math.min(frame, this.last));
      const share = this.frame / (this.last || 1);
      for (const film of this.films) film.show(Math.round(share * (film.frames.length - 1)));
    }

    play() {
      if (this.frame === this.last) this.seek(0);
      this.button.textContent = "Pause";
      const tick = () => {
        const stride = Math.ceil(this.speed.value / 30);
        this.timer = setTimeout(tick, (1000 * stride) / this.speed.value);
        this.seek(this.frame + stride);
        if (this.frame === this.last) this.pause();
      };
      tick();
    }

    pause() {
      this.timer = clearTimeout(this.timer);
      if (this.button) this.button.textContent = "Play";
      return this;
    }
  }

  customElements.define("xf-player", Player);
}
