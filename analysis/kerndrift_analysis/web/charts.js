// Axes, lines and dots, drawn at the width that they are shown at.
import { fill, html, svg, widthOf } from "./dom.js";
import { exact, shortened } from "./figures.js";
import { fitted } from "./fitting.js";

const [LONGEST_LABEL, MARGIN] = [170, 12];

/** @param {number} low @param {number} high @returns {number[]} Round values that span both. */
function ticksBetween(low, high) {
  const span = high - low || Math.abs(high) / 10 || 1;
  const power = 10 ** Math.floor(Math.log10(span / 3));
  const step = power * ([1, 2, 5].find((size) => span / (size * power) <= 4) ?? 10);
  // A hair below zero is not worth a whole step of the axis.
  const first = Math.floor(low / step + (high > 0 ? 0.05 : 0));
  const count = Math.max(1, Math.ceil(high / step) - first) + 1;
  return Array.from({ length: count }, (_, n) => Number(((first + n) * step).toPrecision(14)));
}

/** @param {number} low @param {number} high */
function ticksByRatio(low, high) {
  /** @type {number[]} */
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power < high * 10; power++) {
    ticks.push(...(high / low > 200 ? [1] : [1, 2, 5]).map((size) => size * 10 ** power));
  }
  return ticks.filter((_, n) => !(ticks[n + 1] <= low) && !(ticks[n - 1] >= high));
}

/** Names of variants differ at their ends, so their first parts go first. @param {string} text */
function axisLabel(text) {
  const fits = (/** @type {string} */ part) => widthOf(part) <= LONGEST_LABEL;
  const starts = [...text.matchAll(/[:/@ ]|,(?=\D)/g)].map((found) => found.index + 1);
  const ends = [text, ...starts.map((start) => `…${text.slice(start)}`)];
  return ends.find(fits) ?? shortened(ends[ends.length - 1], fits);
}

export class Chart {
  /** What can be read off it. @type {{ x: number, y: number, text: string }[]} */
  readings = [];

  /**
   * @param {object} plan
   * @param {number} plan.width
   * @param {number} plan.height Of the plot, without the labels.
   * @param {string[]} plan.labels One for each place along the x axis.
   * @param {number[]} plan.values All that the y axis must hold.
   * @param {boolean} [plan.everyLabel] Slant the labels before thinning them out.
   * @param {boolean} [plan.byRatio]
   */
  constructor({ width, height, labels: names, values, everyLabel, byRatio }) {
    const low = values.reduce((a, b) => Math.min(a, b));
    const high = values.reduce((a, b) => Math.max(a, b));
    const ticks = byRatio ? ticksByRatio(low, high) : ticksBetween(low, high);
    if (ticks.length < 2) ticks.push(ticks[0] * 2);
    const scale = byRatio ? Math.log : (/** @type {number} */ value) => value;
    const [bottom, top] = [scale(ticks[0]), scale(ticks[ticks.length - 1])];
    const labels = names.map(axisLabel);
    const longest = Math.max(...labels.map(widthOf));
    let left = Math.max(48, ...ticks.map((tick) => widthOf(exact(tick)) + 10));
    const slanted = everyLabel && longest + 8 > (width - left - MARGIN) / labels.length;
    if (slanted) left = Math.max(left, longest / 2 + 10);
    this.slot = (width - left - MARGIN) / labels.length;
    this.top = 16;
    this.bottom = this.top + height;
    this.x = (/** @type {number} */ place) => left + (place + 0.5) * this.slot;
    this.y = (/** @type {number} */ value) =>
      this.bottom - ((scale(value) - bottom) / (top - bottom)) * height;

    const whole = this.bottom + (slanted ? longest * 0.87 + 18 : 22);
    this.element = svg("svg", { width, height: whole, role: "img" });
    for (const tick of ticks) {
      const y = this.y(tick);
      this.add("line", { class: "grid", x1: left, x2: width - MARGIN, y1: y, y2: y });
      this.text(exact(tick), { class: "tick", x: left - 6, y: y + 4, "text-anchor": "end" });
    }
    let free = 0;
    labels.forEach((label, place) => {
      const [half, y] = [slanted ? 7 : widthOf(label) / 2 + 4, this.bottom + (slanted ? 10 : 15)];
      const x = Math.min(this.x(place), width - half);
      if (!label || x - half < free) return;
      free = x + half;
      const turn = slanted ? `rotate(-60 ${x + 3} ${y})` : undefined;
      this.text(label, { x, y, transform: turn, "text-anchor": slanted ? "end" : "middle" });
    });
  }

  /** @param {string} tag @param {import("./dom.js").Attributes} attributes */
  add(tag, attributes) {
    this.element.append(svg(tag, attributes));
  }

  /** @param {string} text @param {import("./dom.js").Attributes} attributes */
  text(text, attributes) {
    this.element.append(svg("text", attributes, text));
  }

  /** @param {[number, number][]} points @param {string} look */
  line(points, look) {
    const pairs = points.map(([x, y]) => `${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`);
    this.add("polyline", { class: `stroke ${look}`, points: pairs.join(" ") });
  }

  /** @param {number} place @param {number} value @param {string} look */
  dot(place, value, look, r = 3) {
    this.add("circle", { class: `dot ${look}`, cx: this.x(place), cy: this.y(value), r });
  }

  /** @param {number} place @param {number} value @param {string} text */
  reads(place, value, text) {
    this.readings.push({ x: this.x(place), y: this.y(value), text });
  }
}

/** Return a chart with one reading beneath it, which a pointer or the arrow keys choose.
 * @param {string} title @param {(width: number) => Chart} draw
 * @param {number} chosen The reading to start with, by default the last. */
export function readable(title, draw, chosen = Infinity) {
  const [plot, said] = [html("div"), html("p", { class: "reading", "aria-live": "polite" })];
  const ring = svg("ellipse", { class: "stroke", rx: 6, ry: 6 });
  const about = `${title}: the left and right arrow keys read its figures`;
  const box = html("div", { class: "chart", tabindex: 0, role: "group", "aria-label": about });
  /** @type {Chart["readings"]} */
  let readings = [];
  /** @param {number} place */
  const read = (place) => {
    if (!readings.length) return;
    chosen = Math.max(0, Math.min(readings.length - 1, place));
    said.textContent = readings[chosen].text;
    ring.setAttribute("transform", `translate(${readings[chosen].x} ${readings[chosen].y})`);
  };
  /** @param {PointerEvent} event */
  const point = ({ clientX, clientY }) => {
    const { left, top } = plot.getBoundingClientRect();
    const gaps = readings.map(({ x, y }) => Math.hypot(left + x - clientX, top + y - clientY));
    read(gaps.indexOf(gaps.reduce((a, b) => Math.min(a, b), Infinity)));
  };
  plot.addEventListener("pointerdown", point);
  plot.addEventListener("pointermove", point);
  box.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    read(chosen + step);
  });
  box.append(plot, said);
  return fitted(box, (width) => {
    const chart = draw(width);
    readings = chart.readings;
    chart.element.setAttribute("aria-label", title);
    chart.element.append(ring);
    fill(plot, chart.element);
    read(chosen);
  });
}
