// Each operation against its size or its number of workers.
import { Chart } from "./charts.js";
import { figure, fill, html, listing, quiet } from "./dom.js";

/** @param {number} side @param {number} sides */
function lookOfSide(side, sides) {
  return side === sides - 1 ? "as-new" : side ? "as-base" : "as-base dashed";
}

/** @param {Operation} operation @param {Sheet} sheet @param {number} number @param {number} width */
function against({ name, unit, curves, parameter, by_size: byRatio }, sheet, number, width) {
  const every = curves.flatMap((curve) => curve.points);
  const counts = [...new Set(every.map(([workers]) => workers))].sort((a, b) => a - b);
  const values = [...(byRatio ? [] : [0, 1]), ...every.map(([, value]) => value)];
  const labels = counts.map(String);
  const chart = new Chart({ title: name, width, height: 90, labels, values, byRatio });
  const rows = curves.map(({ side, points }, n) => {
    const [look, { label, short }] = [lookOfSide(n, curves.length), sheet.sides[side]];
    chart.line(
      points.map(([workers, value]) => [counts.indexOf(workers), value]),
      look,
    );
    for (const [workers, value] of points) {
      chart.dot(counts.indexOf(workers), value, look, `${label}: ${figure(value)} ${unit}`);
    }
    const figures = counts.map((count) => {
      const [, value, row] = points.find(([workers]) => workers === count) ?? [];
      if (value === undefined || row === undefined) return "";
      const href = `#page=workers&sheet=${number}&row=${row}&column=${side}`;
      return row < 0 ? figure(value) : html("a", { href }, figure(value));
    });
    return [html("span", { class: look }, short), ...figures];
  });
  const columns = counts.map((_, n) => n + 1);
  return [chart.element, listing([parameter, ...labels], rows, columns)];
}

/** @param {HTMLElement} place @param {Sheet[]} sheets */
export function drawWorkers(place, sheets) {
  const kinds = new Set(sheets.flatMap((sheet) => sheet.operations.map((one) => one.by_size)));
  const title = [kinds.has(true) && "size", kinds.has(false) && "workers"].filter(Boolean);
  const about = [
    kinds.has(true) && "Against its size, an operation's cost is on a logarithmic scale.",
    kinds.has(false) &&
      "Against workers, timed operations show what all get done together, and counted ones how " +
        "many cache lines move between CPUs in one operation.",
    "A figure leads to its cell.",
  ];
  const heading = html("h1", {}, `Each operation against its ${title.join(" and ")}`);
  fill(place, heading, quiet(about.filter(Boolean).join(" ")));
  sheets.forEach((sheet, number) => {
    const boxes = sheet.operations.map(({ name, unit }) =>
      html("div", {}, html("h3", {}, name, html("span", { class: "quiet" }, ` in ${unit}`))),
    );
    if (boxes.length && sheets.length > 1) place.append(html("h2", {}, sheet.title));
    place.append(html("div", { class: "trends" }, boxes));
    const width = boxes[0]?.clientWidth;
    boxes.forEach((box, n) => {
      box.append(...against(sheet.operations[n], sheet, number, width));
    });
  });
}
