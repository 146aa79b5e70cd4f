// What each config costs, benchmark by benchmark.
import { breakable, html, listing, quiet } from "./dom.js";
import { fromTo, percent } from "./figures.js";

/** @param {Bar} bar */
function barInWords({ kernel, unit, values, verdict, interval, modelled, reason }) {
  const facts = [
    `${fromTo(...values.map(Number))} ${unit} on ${kernel}`,
    interval && `interval ${interval.map(percent).join(" to ")}`,
    modelled !== null && `${percent(modelled)} in modelled time`,
    [verdict === "inconclusive" && verdict, reason].filter(Boolean).join(": "),
  ];
  return facts.filter(Boolean).join("; ");
}

/** @param {Bar} bar @param {number} sheet */
function nameOfBar({ benchmark, cell }, sheet) {
  if (!cell) return breakable(benchmark);
  const href = `#page=costs&of=${sheet}&row=${cell[0]}&column=${cell[1]}`;
  return html("a", { href }, breakable(benchmark));
}

/** @param {Panel} panel @param {number} sheet */
function barTable({ bars }, sheet) {
  const sizeOf = (/** @type {Bar} */ bar) => bar.change ?? 0;
  const drawn = bars.filter((bar) => bar.change !== null && bar.verdict !== "unchanged");
  drawn.sort((a, b) => sizeOf(b) - sizeOf(a));
  const [low, high] = [Math.min, Math.max].map((end) => end(0, ...drawn.map(sizeOf)));
  const share = (/** @type {number} */ size) => `${(size / (high - low || 1)) * 100}%`;
  const rows = drawn.map((bar) => {
    const [change, isOpen] = [sizeOf(bar), bar.verdict === "inconclusive"];
    const style = `margin-left:${share(Math.min(0, change) - low)};width:${share(Math.abs(change))}`;
    return html(
      "tr",
      {},
      html("th", { scope: "row" }, nameOfBar(bar, sheet)),
      html("td", { class: "figure" }, percent(change), isOpen && "?"),
      html("td", { class: "bar" }, html("div", { class: `as-${bar.verdict}`, style })),
      html("td", { class: "quiet" }, barInWords(bar)),
    );
  });
  const same = bars.filter((bar) => bar.verdict === "unchanged").map((bar) => bar.benchmark);
  const lacking = bars.filter((bar) => bar.change === null);
  return [
    html("table", { class: "bars" }, html("tbody", {}, rows)),
    same.length > 0 && quiet(`Unchanged: ${same.join(", ")}.`),
    ...[...Map.groupBy(lacking, (bar) => bar.reason)].map(([reason, own]) =>
      quiet(`No figure for ${own.map((bar) => bar.benchmark).join(", ")}: ${reason}`),
    ),
  ];
}

/** @param {Sheet[]} sheets */
export function costsPage(sheets) {
  const shown = sheets.filter((sheet) => sheet.panels.length);
  const about =
    "Each figure is the most that it is on any kernel: + is worse, and ? is inconclusive. " +
    "Each table's bars have their own scale. A benchmark leads to its cell, which sets the config " +
    "against the default, and so has the opposite sign if the config turns something off.";
  const parts = shown.flatMap((sheet) => {
    const { title, panels } = sheet;
    const idle = panels.filter((panel) => panel.absence);
    const rows = idle.map((panel) => [panel.title, panel.absence]);
    const drawn = panels.filter((panel) => !panel.absence);
    const where = shown.length > 1 ? `, in ${title}` : "";
    return [
      ...drawn.flatMap((panel) => [
        html("h2", {}, panel.title, where),
        quiet(`In ${panel.unit}: ${panel.meaning}.`),
        ...barTable(panel, sheets.indexOf(sheet)),
      ]),
      idle.length > 0 && html("h2", {}, "No cost was shown", where),
      idle.length > 0 && listing(["What", "Why"], rows),
    ];
  });
  return [html("h1", {}, "What each config costs"), quiet(about), ...parts];
}
