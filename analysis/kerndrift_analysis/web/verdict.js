// The head of a cell: its verdict, and the figures that it rests on.
import { html, quiet } from "./dom.js";
import { fromTo, percent, rounded, signed } from "./figures.js";

/** These may be zero, so they are judged with an offset and have no percentage. */
const WITH_OFFSET = ["waited", "transfers", "ipis"];

/** @typedef {[string, string | false | null | undefined]} Fact */

/** @param {Cell} cell @returns {Fact[]} */
function changeFacts({ metric, unit, change, interval, base_value, new_value }) {
  if (change === null) return [];
  const difference = new_value - base_value;
  const absolute = WITH_OFFSET.includes(metric ?? "");
  const told = (/** @type {number} */ share) =>
    absolute ? signed(rounded(change && (share * difference) / change, 2)) : percent(share);
  const turned = difference * change < 0 ? ", where more is better" : "";
  return [
    ["Change", `${told(change)}: ${fromTo(base_value, new_value)} ${unit}${turned}`],
    ["Interval", (!absolute || change !== 0) && interval?.map(told).join(" to ")],
  ];
}

/** @param {Cell} cell @param {boolean} counted @returns {Fact[]} */
function cellFacts(cell, counted) {
  const { modelled, exercised, typical, machine_change } = cell;
  /** @param {Aside | null} one @param {string} unit @param {Record<string, string>} words */
  const aside = (one, unit, words = { slower: "more", faster: "fewer" }) =>
    !!one &&
    one.base_value + one.new_value > 0 &&
    `${words[one.verdict] ?? one.verdict}: ${fromTo(one.base_value, one.new_value)} ${unit}`;
  /** @param {Shift} one @param {string | null} unit */
  const shift = (one, unit = cell.unit) =>
    `${percent(one.change)}: ${fromTo(one.base_value, one.new_value)} ${unit}`;
  const estimate =
    modelled &&
    !cell.instructions &&
    `${percent(modelled.change)}: ${fromTo(modelled.base_ns, modelled.new_ns)} ns `;
  return [
    ["Verdict", cell.verdict === "missing" ? cell.status.replace("-", " ") : cell.verdict],
    ["Why", cell.reason],
    ...changeFacts(cell),
    ["Machine", !!machine_change && `${percent(machine_change)}, which the change leaves out`],
    ["Typical operation", typical && shift(typical)],
    ["Waited", aside(cell.waited, "guest ns", { slower: "longer", faster: "shorter" })],
    ["Transfers", aside(cell.transfers, "per operation")],
    ["IPIs", aside(cell.ipis, "per operation")],
    [counted ? "Seeds" : "Boots", cell.boots[0] > 0 && cell.boots.join(" and ")],
    ["Modelled", modelled && `${estimate || ""}by the model ${modelled.model}, not measured`],
    ["Instructions", aside(cell.instructions, "per operation")],
    ["Changed code that ran", exercised && (exercised.join(", ") || "none")],
    ...cell.tails.map((tail) => /** @type {Fact} */ ([`The ${tail.statistic}`, shift(tail)])),
  ];
}

/** @param {Opened} opened @returns {Part} */
export function verdictPart({ sheet, judged, metric, row, places, settings, apart }) {
  const sides = places.map((place) => sheet.sides[place]);
  const own = sides[sides.length - 1];
  const [[text, shade, , description], cell] = [judged.looks[row], judged.cells[row]];
  /** @param {"release" | "compiler" | "machine"} key */
  const each = (key) => [...new Set(sides.map((side) => side[key]))].filter(Boolean);
  /** @type {Fact[]} */
  const facts = [
    ["Benchmark", settings.summaries[row]],
    ["Metric", !["headline", "primary"].includes(metric) && sheet.metrics[metric].title],
    ["Figure", description],
    ["Against", cell && sides[0].label],
    ...(cell ? cellFacts(cell, own.counted) : []),
    ["Linux", each("release").join(" to ")],
    ["Built by", each("compiler").join(" to ")],
    ["Measured on", each("machine").join("; ")],
  ];
  const terms = facts.flatMap(([name, value]) =>
    value ? [html("dt", {}, name), html("dd", {}, value)] : [],
  );
  const title = `${sheet.benchmarks[row]} on ${own.label}${cell ? ` against ${sides[0].label}` : ""} `;
  return [
    html("h2", { id: "cell-title" }, title, html("span", { class: `chip ${shade}` }, text)),
    apart && quiet("This cell has another baseline or metric than the map, which stays as it is."),
    html("dl", {}, terms),
  ];
}
