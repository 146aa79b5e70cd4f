// One cell in full: its verdict, trend, distributions, functions, settings and commands.
import { Chart, readable } from "./charts.js";
import { commandPart } from "./commands.js";
import { html, listing, quiet, subheading } from "./dom.js";
import { figure } from "./figures.js";
import { functionPart } from "./functions.js";
import { verdictPart } from "./verdict.js";

const MOST_OPTIONS = 12;

/** @param {number[]} places @param {number} place */
function lookOf(places, place) {
  if (place === places[places.length - 1]) return "as-new";
  return place === places[0] ? "" : "as-base";
}

/** @param {Opened} opened @returns {Part} */
function trendPart({ sheet, data, metric, places }) {
  const [every, own] = [data.sides.map((side) => side.figures[metric]), places[places.length - 1]];
  const unit = (every[own] ?? every.find(Boolean))?.unit;
  if (!unit) return [];
  const boots = every.map((found) =>
    found?.unit === unit ? [...found.values].sort((a, b) => a - b) : [],
  );
  const measured = [...boots.keys()].filter((place) => boots[place].length);
  const middle = (/** @type {number} */ place) => boots[place][(boots[place].length - 1) >> 1];
  const [labels, values] = [sheet.sides.map((side) => side.short), [0, ...boots.flat()]];
  const draw = (/** @type {number} */ width) => {
    const chart = new Chart({ width, height: 130, labels, values, everyLabel: true });
    const series = sheet.series.filter((place) => boots[place].length);
    chart.line(
      series.map((place) => [place, middle(place)]),
      "as-base",
    );
    for (const place of measured) {
      const [look, radius] = [lookOf(places, place), places.includes(place) ? 4 : 2.5];
      for (const value of boots[place]) chart.dot(place, value, look, radius);
      const each = boots[place].map(figure).join("; ");
      chart.reads(place, middle(place), `${sheet.sides[place].label}: ${each} ${unit}`);
    }
    return chart;
  };
  const about = quiet(`In ${unit}, with a dot for each boot.`);
  return [subheading("Trend"), about, readable("Trend", draw, measured.indexOf(own))];
}

/** @param {Opened} opened @returns {Part} */
function distributionPart({ sheet, data, places }) {
  const own = places[places.length - 1];
  const unit = data.sides[own].curve_unit;
  const shown = places.filter((place) => unit && data.sides[place].curve_unit === unit);
  const values = shown.flatMap((place) => data.sides[place].curves.flat());
  if (!values.length) return [];
  const byRatio = Math.min(...values) > 0 && Math.max(...values) > 8 * Math.min(...values);
  const labels = Array.from({ length: 101 }, (_, n) => (n % 25 ? "" : `${n}%`));
  const draw = (/** @type {number} */ width) => {
    const chart = new Chart({ width, height: 130, labels, values, byRatio });
    for (const place of shown) {
      const { curves } = data.sides[place];
      curves.forEach((curve, boot) => {
        /** @type {[number, number][]} */
        const points = (curve.length > 1 ? curve : [curve[0], curve[0]]).map((value, n, all) => [
          (n * 100) / (all.length - 1),
          value,
        ]);
        chart.line(points, place === own ? "as-new" : "as-base dashed");
        for (const [share, value] of boot === (curves.length - 1) >> 1 ? points : []) {
          const where = `${sheet.sides[place].label}, middle boot, at ${Math.round(share)}%`;
          chart.reads(share, value, `${where}: ${figure(value)} ${unit}`);
        }
      });
    }
    return chart;
  };
  const keys = shown.map((place) => {
    const [line, look] = place === own ? ["──", "as-new"] : ["╌╌", "as-base"];
    return html("span", { class: look }, `${line}\u00a0${sheet.sides[place].label} `);
  });
  const about = `Samples from the fastest to the slowest, in ${unit}, for up to five boots a side.`;
  const chart = readable("Distributions", draw);
  return [subheading("Distributions"), quiet(about), html("p", {}, keys), chart];
}

/** @param {Opened} opened @returns {Part} */
function linePart({ data, places }) {
  const lines = data.lines[places.join("-")];
  if (!lines) return [];
  /** @param {string} lead @param {string[]} names */
  const named = (lead, names) =>
    names.length > 0 && html("div", {}, `${lead} `, html("code", {}, names.slice(0, 4).join(", ")));
  const rows = lines.map((line) => {
    const members =
      line.sharing === "true"
        ? [named("at", line.written)]
        : [named("one CPU writes", line.written), named("another uses", line.used)];
    const functions = [named("written by", line.writers), named("fetched by", line.readers)];
    const what = html("div", {}, `${line.sharing} sharing: ${line.what}`, members, functions);
    return [...[line.base, line.new].slice(-places.length).map(figure), what];
  });
  const headings = [...(places.length > 1 ? ["Base", "New"] : ["Transfers"]), "Line"];
  const columns = places.map((_, n) => n);
  return [
    subheading("Cache lines that move between CPUs"),
    quiet(rows.length ? "In transfers; those that move most." : "None does."),
    rows.length > 0 && html("div", { id: "lines" }, listing(headings, rows, columns)),
  ];
}

/** @param {Opened} opened @returns {Part} */
function settingPart({ sheet, settings, places }) {
  if (places.length < 2) return [];
  const sides = places.map((place) => sheet.sides[place]);
  const words = sides.map((side) => [
    ...(side.parameters ?? []),
    ...Object.entries(side.knobs).map((knob) => knob.join("=")),
  ]);
  const only = sides.flatMap((side, n) => {
    const own = words[n].filter((word) => !words[1 - n].includes(word)).join(" ");
    return own ? [html("p", {}, `Only on ${side.label}: `, html("code", {}, own))] : [];
  });
  const booted = sides.every((side) => side.parameters?.length);
  /** @type {Part} */
  const part = [subheading("Config differences")];
  if (!booted) part.push(quiet("The boot parameters of a side are unknown."));
  else part.push(...(only.length ? only : [quiet("The same boot parameters and knobs.")]));
  if (!places.every((place) => settings.options.known[place])) {
    return [...part, quiet("The Kconfig of a side is unknown.")];
  }
  const builtIn = (/** @type {string | null} */ value) =>
    /^[nm]$/.test(`${value}`) ? null : value;
  const rows = Object.entries(settings.options.values)
    .filter(([, values]) => builtIn(values[places[0]]) !== builtIn(values[places[1]]))
    .map(([name, values]) =>
      [name, ...places.map((place) => values[place] ?? "absent")].map((text) =>
        html("code", {}, text),
      ),
    );
  if (!rows.length) return [...part, quiet("The same Kconfig.")];
  const [headings, rest] = [["Kconfig option", "Base", "New"], rows.slice(MOST_OPTIONS)];
  const summary = html("summary", {}, `${figure(rest.length)} more options`);
  const more = rest.length > 0 && html("details", {}, summary, listing(headings, rest));
  return [...part, listing(headings, rows.slice(0, MOST_OPTIONS)), more];
}

/** @param {Opened} opened */
export function cellInFull(opened) {
  const figures = [verdictPart, linePart, trendPart, functionPart, distributionPart];
  const settings = html("div", { id: "settings" }, settingPart(opened));
  return [...figures.flatMap((part) => part(opened)), settings, ...commandPart(opened)];
}
