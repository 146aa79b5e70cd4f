// The page Changes: a sheet's answer, and its heat map with the choice of baseline and metric.
import { blob, byId, choice, fill, html, quiet } from "./dom.js";
import { heatMap, legendOf } from "./heatmap.js";
import { go } from "./navigation.js";

/** @type {Record<string, string>} */
const SIGNS = {
  "*": "* has the verdict and the colour of its modelled time",
  c: "c has a sign that depends on the CPU",
  w: "w differs in waiting",
  s: "s differs in sharing between CPUs",
  "!": "! differs in its median, mean or tail",
  x: "x is so many times the base",
};

/** Return the view with this baseline and metric, or else the nearest that the sheet has.
 * @param {Sheet} sheet @param {string | null} baseline @param {string | null} metric */
export function viewOf(sheet, baseline, metric) {
  /** @param {"baseline" | "metric"} key @param {string | null} asked */
  const known = (key, asked) => (sheet.views.find((v) => v[key] === asked) ?? sheet.views[0])[key];
  const wanted = { baseline: known("baseline", baseline), metric: known("metric", metric) };
  const place = sheet.views.findIndex(
    (view) => view.baseline === wanted.baseline && view.metric === wanted.metric,
  );
  /** @type {Promise<Column[]>} */
  const columns = blob(`${sheet.key}-view-${place}`);
  return { ...wanted, columns };
}

/** @param {Sheet} sheet @param {Column[]} view @param {string} baseline */
function keyTo(sheet, view, baseline) {
  const judged = view.filter((column) => column.base !== null);
  const marks = judged.flatMap(({ cells, looks }) =>
    looks.flatMap(([text], row) => (cells[row].change === null ? [] : text)),
  );
  const used = Object.keys(SIGNS).filter((sign) => marks.some((mark) => mark.includes(sign)));
  const hasConfigs = sheet.series.length > 0 && sheet.series.length < sheet.sides.length;
  const against = baseline === "previous" ? "the kernel before it" : baseline;
  const configs = hasConfigs ? ", or for a config against its own kernel" : "";
  return [
    judged.length > 0 && `A shaded cell is the change against ${against}${configs}; + is worse.`,
    "A plain column has its own figures.",
    used.length > 0 && `${used.map((sign) => SIGNS[sign]).join(", ")}.`,
    "Choose a cell for more, by a click, a tap, or the arrow keys and Enter.",
    !sheet.allBaselines && "For another baseline, use kerndrift report --baseline.",
  ];
}

/** @param {Contents} contents @param {URLSearchParams} address */
export async function drawChanges({ sheets, legend }, address) {
  const sheet = sheets[Number(address.get("sheet"))] ?? sheets[0];
  const chosen = viewOf(sheet, address.get("baseline"), address.get("metric"));
  const [view, number] = [await chosen.columns, String(sheets.indexOf(sheet))];
  for (const answer of document.querySelectorAll(".answer")) {
    answer.toggleAttribute("hidden", answer.getAttribute("data-sheet") !== number);
  }
  /** @param {"baseline" | "metric"} key @param {string} label
   * @param {(value: string) => string} textOf */
  const among = (key, label, textOf) => {
    const values = [...new Set(sheet.views.map((one) => one[key]))];
    /** @type {[string, string][]} */
    const options = values.map((value) => [value, textOf(value)]);
    const pick = (/** @type {string} */ value) => go({ [key]: value });
    return values.length > 1 && choice(label, options, chosen[key], pick);
  };
  /** @type {[string, string][]} */
  const titles = sheets.map(({ title }, n) => [String(n), title]);
  const other = (/** @type {string} */ n) => go({ sheet: n, baseline: undefined });
  const focused = document.activeElement?.getAttribute("name");
  const { scrollLeft = 0, scrollTop = 0 } = byId("heat").querySelector(".map") ?? {};
  fill(byId("sheet-choice"), titles.length > 1 && choice("Results", titles, number, other));

  const causes = address.get("causes") === "all" ? "all" : "changing";
  /** @type {[string, string][]} */
  const which = [
    ["changing", "those that change"],
    ["all", "all"],
  ];
  const controls = [
    among("baseline", "Baseline", (name) => (name === "previous" ? "the one before" : name)),
    among("metric", "Metric", (name) => sheet.metrics[name].title),
    sheet.timelines.length > 0 &&
      choice("Known causes", which, causes, (value) => go({ causes: value })),
  ];
  const meanings = Object.entries(sheet.metrics[chosen.metric].meanings).map(([title, text]) =>
    html("div", {}, html("b", {}, `${title}: `), text),
  );
  fill(
    byId("heat"),
    html("h2", {}, "Every benchmark"),
    html("div", { class: "controls" }, controls),
    html("div", { id: "meanings" }, meanings),
    quiet(keyTo(sheet, view, chosen.baseline).filter(Boolean).join(" ")),
    view.some((column) => column.base !== null) && legendOf(legend),
    heatMap(sheet, view, causes === "all", (row, column) => go({ row, column })).element,
  );
  if (scrollLeft || scrollTop) byId("heat").querySelector(".map")?.scrollTo(scrollLeft, scrollTop);
  for (const select of document.querySelectorAll("select")) {
    if (select.name === focused) select.focus({ preventScroll: true });
  }
}
