// The commands that bisect, repeat and explain a cell, each in the metric that the cell shows.
import { button, html, quiet, subheading } from "./dom.js";

const TITLES = {
  bisect: "Bisect it",
  run: "Measure it again",
  explain: "Explain it, without booting",
};

/** Return the metric that a cell's verdict rests on. @param {Cell} cell */
function decidingMetric({ metric, modelled, before_sharing, transfers, ipis }) {
  if (!before_sharing) return modelled?.decides ? "modelled" : metric;
  return Math.abs(ipis?.change ?? 0) > Math.abs(transfers?.change ?? 0) ? "ipis" : "transfers";
}

/** @param {string} title @param {string} line */
function copyable(title, line) {
  const [text, said] = [html("pre", {}, line), html("span", { role: "status" })];
  const copy = async () => {
    for (const other of document.querySelectorAll(".command [role=status]")) other.textContent = "";
    try {
      await navigator.clipboard.writeText(line);
      said.textContent = "Copied";
    } catch {
      getSelection()?.selectAllChildren(text);
      said.textContent = "The browser allows no copying, so it is selected.";
    }
  };
  const act = button("Copy", copy, { "aria-label": `Copy the command: ${title}` });
  return html("div", { class: "command" }, html("div", {}, quiet(title), said, act), text);
}

/** @param {Opened} opened @returns {Part} */
export function commandPart({ settings, places, row, judged, metric }) {
  const [{ name, flags }, cell] = [settings.words[row], judged.cells[row]];
  const isOwn = ["headline", "primary"].includes(metric);
  const lines = (settings.commands[places.join("-")] ?? []).flatMap(({ verb, before, after }) => {
    const wanted = (verb === "bisect" ? decidingMetric(cell) : cell.metric) ?? metric;
    const inMetric = settings.metricFlags[verb][wanted];
    // A bisection goes by no statistic but K-best. Without a flag, it finds a benchmark's own cost.
    if (inMetric === undefined && !isOwn) return [];
    const by = cell.metric && (wanted !== cell.metric || !inMetric);
    const title = TITLES[verb] + (by ? `, by ${inMetric ? wanted : "its cost"}` : "");
    return copyable(
      title,
      before + name + after + (verb === "explain" ? "" : flags) + (inMetric ?? ""),
    );
  });
  const about =
    "In new boots the figures may differ a little: this benchmark is then alone in them.";
  const hasOthers = settings.words.length > 1;
  return lines.length ? [subheading("Commands"), hasOthers && quiet(about), ...lines] : [];
}
