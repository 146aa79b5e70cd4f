// Each operation against its size or its number of workers.
import { Chart, readable } from "./charts.js";
import { breakable, html, listing, quiet } from "./dom.js";
import { figure } from "./figures.js";

/** @param {number} side @param {number} sides */
function lookOfSide(side, sides) {
  return side === sides - 1 ? "as-new" : side ? "as-base" : "as-base dashed";
}

/** @param {Operation} operation @param {Sheet} sheet @param {number} number The sheet's. */
function curvesOf({ name, unit, metric, curves, parameter, by_size: byRatio }, sheet, number) {
  const every = curves.flatMap((curve) => curve.points);
  const counts = [...new Set(every.map(([count]) => count))].sort((a, b) => a - b);
  const values = [...(byRatio ? [] : [0, 1]), ...every.map(([, value]) => value)];
  const labels = counts.map(figure);
  const draw = (/** @type {number} */ width) => {
    const chart = new Chart({ width, height: 90, labels, values, byRatio });
    curves.forEach(({ side, points }, n) => {
      const look = lookOfSide(n, curves.length);
      chart.line(
        points.map(([count, value]) => [counts.indexOf(count), value]),
        look,
      );
      for (const [count, value] of points) {
        const where = `${sheet.sides[side].label}, ${parameter.toLowerCase()} ${figure(count)}`;
        chart.dot(counts.indexOf(count), value, look);
        chart.reads(counts.indexOf(count), value, `${where}: ${figure(value)} ${unit}`);
      }
    });
    return chart;
  };
  const rows = curves.map(({ side, points }, n) => {
    const figures = counts.map((count) => {
      const [, value, row] = points.find(([own]) => own === count) ?? [];
      if (value === undefined || row === undefined) return "";
      const cell = { of: `${number}`, in: metric, row: `${row}`, column: `${side}` };
      const href = `#page=workers&${new URLSearchParams(cell)}`;
      return row < 0 ? figure(value) : html("a", { href }, figure(value));
    });
    const look = lookOfSide(n, curves.length);
    return [html("span", { class: look }, breakable(sheet.sides[side].short)), ...figures];
  });
  const headings = ["Variant", ...labels.map((label) => `${parameter} ${label}`)];
  const columns = counts.map((_, n) => n + 1);
  const axes = ` in ${unit}, by ${parameter.toLowerCase()}`;
  const title = html("h2", {}, name, html("span", { class: "quiet" }, axes));
  return html("div", {}, title, readable(name, draw), listing(headings, rows, columns));
}

/** @param {Sheet[]} sheets */
export function workersPage(sheets) {
  const kinds = new Set(sheets.flatMap((sheet) => sheet.operations.map((one) => one.by_size)));
  const title = [kinds.has(true) && "size", kinds.has(false) && "workers"].filter(Boolean);
  const about = [
    kinds.has(true) && "Against its size, an operation's cost is on a logarithmic scale.",
    kinds.has(false) &&
      "Against workers, timed operations show what all get done together, and counted ones how " +
        "many cache lines move between CPUs in one operation.",
    "A line has the colour of its variant in the table, where a figure leads to its cell.",
  ];
  const heading = html("h1", {}, `Each operation against its ${title.join(" and ")}`);
  const parts = sheets.flatMap((sheet, number) => {
    const boxes = sheet.operations.map((one) => curvesOf(one, sheet, number));
    const named = boxes.length > 0 && sheets.length > 1 && html("h2", {}, sheet.title);
    return [named, html("div", { class: "trends" }, boxes)];
  });
  return [heading, quiet(about.filter(Boolean).join(" ")), ...parts];
}
