// What each config costs, benchmark by benchmark.
import { breakable, html, listing, quiet } from "./dom.js";
import { percent } from "./figures.js";

/** @param {Bar} bar @param {boolean} withUnit */
function barInWords({ kernel, unit, verdict, interval, modelled, reason }, withUnit) {
  const facts = [
    `${withUnit ? `in ${unit} ` : ""}on ${kernel}`,
    interval && `interval ${interval.map(percent).join(" to ")}`,
    modelled !== null && `${percent(modelled)} in modelled time`,
    [verdict === "inconclusive" && verdict, reason].filter(Boolean).join(": "),
  ];
  return facts.filter(Boolean).join("; ");
}

/** @param {Panel} panel */
function barTable({ bars, unit }) {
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
      html("th", { scope: "row" }, breakable(bar.benchmark)),
      html("td", { class: "figure" }, percent(change), isOpen && "?"),
      html("td", { class: "bar" }, html("div", { class: `as-${bar.verdict}`, style })),
      html("td", { class: "quiet" }, barInWords(bar, bar.unit !== unit)),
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
    "Each table's bars have their own scale.";
  const parts = shown.flatMap(({ title, panels }) => {
    const idle = panels.filter((panel) => panel.absence);
    const rows = idle.map((panel) => [panel.title, panel.absence]);
    const drawn = panels.filter((panel) => !panel.absence);
    const where = shown.length > 1 ? `, in ${title}` : "";
    return [
      ...drawn.flatMap((panel) => [
        html("h2", {}, panel.title, where),
        quiet(`In ${panel.unit}: ${panel.meaning}.`),
        ...barTable(panel),
      ]),
      idle.length > 0 && html("h2", {}, "No cost was shown", where),
      idle.length > 0 && listing(["What", "Why"], rows),
    ];
  });
  return [html("h1", {}, "What each config costs"), quiet(about), ...parts];
}
