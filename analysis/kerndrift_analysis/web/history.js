// Each benchmark night by night, with its change points.
import { Chart, readable } from "./charts.js";
import { fill, html, quiet, widthOf } from "./dom.js";
import { figure } from "./figures.js";

const MOST_NIGHTS_WITH_DOTS = 90;

/** @param {Chart} chart @param {Trend} trend @param {string[]} nights
 * @param {number} width */
function markFindings(chart, { findings, marks }, nights, width) {
  let taken = 0;
  for (const [n, { kind, night, verdict }] of findings.entries()) {
    const x = chart.x(nights.indexOf(night));
    const look = `change-point stroke as-${kind === "machine" ? kind : verdict}`;
    const dashes = kind === "step" ? "" : " dashed";
    chart.add("line", { class: look + dashes, x1: x, x2: x, y1: chart.top, y2: chart.bottom });
    const text = `${kind} ${marks[n]}`;
    const start = Math.min(
      Math.max(x - widthOf(text) / 2, chart.x(-0.5)),
      width - widthOf(text) - 2,
    );
    if (start < taken) continue;
    chart.text(text, { x: start, y: chart.top - 4 });
    taken = start + widthOf(text) + 6;
  }
}

/** @param {Trend} trend @param {string[]} nights @param {number} width */
function nightChart(trend, nights, width) {
  const { unit, lines } = trend;
  const values = lines.flatMap((line) => [...line.head, ...line.reference.flatMap((v) => v ?? [])]);
  const chart = new Chart({ width, height: 110, labels: nights, values });
  for (const line of lines) {
    chart.line(
      line.reference.flatMap((value, n) => (value === null ? [] : [[line.nights[n], value]])),
      "as-base dashed",
    );
    chart.line(
      line.head.map((value, n) => [line.nights[n], value]),
      "",
    );
    line.head.forEach((value, n) => {
      const [place, reference] = [line.nights[n], line.reference[n]];
      const beside = reference === null ? "" : `; the reference ${figure(reference)}`;
      chart.reads(place, value, `${nights[place]}: ${figure(value)} ${unit}${beside}`);
      if (nights.length <= MOST_NIGHTS_WITH_DOTS || line.head.length === 1) {
        chart.dot(place, value, "", 2.2);
      }
    });
  }
  markFindings(chart, trend, nights, width);
  return chart;
}

/** @param {HTMLElement} place @param {{ nights: string[], trends: Trend[] }} history */
export function drawHistory(place, { nights, trends }) {
  const several = new Set(trends.map((trend) => trend.series)).size > 1;
  const boxes = trends.map((trend) => {
    const { benchmark, series, unit } = trend;
    const about = html("span", { class: "quiet" }, `${several ? ` on ${series}` : ""} in ${unit}`);
    const chart = readable(benchmark, (width) => nightChart(trend, nights, width));
    return html("div", {}, html("h3", {}, benchmark, about), chart);
  });
  const about =
    "The solid line is the kernel that is followed, and the dashed one the fixed reference. " +
    "A line breaks where its figures stop being comparable. " +
    "Point at a night, or use the arrow keys, for its figures.";
  const grid = html("div", { class: "trends" }, boxes);
  fill(place, html("h2", {}, "Night by night"), quiet(about), grid);
}
