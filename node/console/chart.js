// A chart of the last minutes. Its legend has the latest values, or those under the pointer or the arrow keys.

import { html, show, svg } from "./dom.js";

/** @typedef {{label: string, classes: string, isFilled?: boolean}} Series */
/** @typedef {{time: number, values: (number | null)[]}} Sample In seconds, with a value for each series. */

/** It shows all that it has, within these many seconds. */
const [SHORTEST, LONGEST] = [30, 300];
/** A line is broken where nothing was heard for this many seconds. */
const SILENCE = 5;
const MARGIN = { left: 52, right: 2, top: 7, bottom: 19 };

/** @param {number} highest */
function roundUp(highest) {
  const power = 10 ** Math.floor(Math.log10(highest));
  return power * ([1, 2, 3, 4, 6, 8].find((step) => step * power >= highest) ?? 10);
}

export class Chart {
  /** @type {Sample[]} */
  #samples = [];
  /** @type {Sample | undefined} */
  #picked;
  #legend = html("dl", { class: "legend" });
  #plot = svg("svg", { class: "plot", role: "img", tabindex: 0, "aria-label": "Chart; the arrow keys go through it" });
  #series;
  #format;

  /**
   * @param {Element} card
   * @param {Series[]} series
   * @param {(value: number) => string} format
   */
  constructor(card, series, format) {
    this.#series = series;
    this.#format = format;
    card.append(this.#legend, this.#plot);
    new ResizeObserver(() => this.#draw()).observe(this.#plot);
    this.#plot.addEventListener("pointermove", ({ offsetX }) => {
      this.#pick(this.#samples.find(({ time }) => this.#x(time) >= offsetX));
    });
    this.#plot.addEventListener("keydown", ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const index = this.#picked ? this.#samples.indexOf(this.#picked) : this.#samples.length - 1;
      if (step) this.#pick(this.#samples[Math.max(index + step, 0)]);
    });
    for (const event of ["pointerleave", "blur"]) this.#plot.addEventListener(event, () => this.#pick(undefined));
  }

  /** @param {Sample} sample */
  add(sample) {
    this.#samples = [...this.#samples.filter(({ time }) => time >= sample.time - LONGEST), sample];
    this.#pick(this.#samples.find((kept) => kept === this.#picked));
  }

  /** @param {Sample | undefined} sample */
  #pick(sample) {
    this.#picked = sample;
    this.#draw();
  }

  get #now() {
    return this.#samples.at(-1)?.time ?? 0;
  }

  get #span() {
    return Math.max(SHORTEST, this.#now - (this.#samples[0]?.time ?? 0));
  }

  /** @param {number} time */
  #x(time) {
    const right = this.#plot.clientWidth - MARGIN.right;
    return right - ((this.#now - time) / this.#span) * (right - MARGIN.left);
  }

  /**
   * The unbroken stretches of one series.
   * @param {number} index
   */
  #stretches(index) {
    /** @type {{time: number, value: number}[][]} */
    const stretches = [[]];
    let last = Number.POSITIVE_INFINITY;
    for (const { time, values } of this.#samples) {
      const value = values[index] ?? null;
      if (value === null || time - last > SILENCE) stretches.push([]);
      if (value !== null) stretches.at(-1)?.push({ time, value });
      last = time;
    }
    return stretches.filter((stretch) => stretch.length > 0);
  }

  #draw() {
    const [right, bottom] = [this.#x(this.#now), this.#plot.clientHeight - MARGIN.bottom];
    const top = roundUp(Math.max(10, ...this.#samples.flatMap(({ values }) => values.map((value) => value ?? 0))));
    const y = (/** @type {number} */ value) => bottom - (value / top) * (bottom - MARGIN.top);
    const axis = [0, top / 2, top].flatMap((value) => [
      svg("path", { class: "grid", d: `M${MARGIN.left} ${y(value)}H${right}` }),
      svg("text", { x: MARGIN.left - 7, y: y(value) + 4 }, value ? this.#format(value) : "0"),
    ]);
    const lines = this.#series.flatMap(({ classes, isFilled }, index) =>
      this.#stretches(index).flatMap((stretch) => {
        const d = `M${stretch.map(({ time, value }) => `${this.#x(time)} ${y(value)}`).join("L")}h0`;
        const area = { class: `area ${classes}`, d: `${d}V${bottom}H${this.#x(stretch[0]?.time ?? 0)}z` };
        return [...(isFilled ? [svg("path", area)] : []), svg("path", { class: `line ${classes}`, d })];
      }),
    );
    const back = (/** @type {number} */ seconds) => `${Math.round(seconds)} s ago`;
    const picked = this.#picked;
    show(
      this.#plot,
      ...axis,
      svg("text", { class: "start", x: MARGIN.left, y: bottom + 16 }, back(this.#span)),
      svg("text", { x: right, y: bottom + 16 }, picked ? `figures from ${back(this.#now - picked.time)}` : "now"),
      ...lines,
      ...(picked ? [svg("path", { class: "cursor", d: `M${this.#x(picked.time)} ${MARGIN.top}V${bottom}` })] : []),
    );
    const entries = this.#series.map(({ label, classes }, index) => {
      const value = (picked ?? this.#samples.at(-1))?.values[index] ?? null;
      const figure = html("dd", {}, value === null ? "–" : this.#format(value));
      return html("div", { class: classes }, html("dt", {}, label), figure);
    });
    show(this.#legend, ...entries);
  }
}
