// The table of the slowest samples.
import { button, html, listing, quiet } from "./dom.js";
import { firstPlace, lengthText } from "./events.js";
import { figure, rounded } from "./figures.js";

// More would leave the lanes screens away.
const MOST_SAMPLES = matchMedia("(width < 44rem)").matches ? 3 : 10;
let unfolded = false;

/** Return the event that starts a sample, or -1 if the page lacks it.
 * @param {TraceEvents} trace @param {SlowSample} sample */
export function startOf({ count, time, kinds, kind, argument }, sample) {
  let n = firstPlace(count, (k) => time[k] >= sample.start - 0.1);
  for (; n < count && time[n] <= sample.start + 0.1; n++) {
    if (kinds[kind[n]][0] === "harness.SAMPLE_START" && argument[n] === sample.number) return n;
  }
  return -1;
}

/** @param {Scene} scene @param {(start: number) => void} show */
export function slowestTable({ trace, passes, lanes }, show) {
  const { slowest, samples, median, unit } = trace.summary;
  if (!samples) return [];
  const rows = slowest.flatMap((sample, n) => {
    const [start, number] = [startOf(trace, sample), String(sample.number)];
    if (start < 0 ? !lanes.some((lane) => lane.cpu === sample.cpu) : !passes[start]) return [];
    const name = start < 0 ? `${number} (not on this page)` : button(number, () => show(start));
    const took =
      unit === "ns" ? lengthText(sample.duration, unit) : figure(rounded(sample.duration, 0));
    const ratio = figure(rounded(sample.duration / (median || 1), 1));
    const parts = trace.why[n].join("; ") || "unknown: no switches or interrupts were recorded";
    return [[name, String(sample.cpu), took, ratio, parts]];
  });
  const headings = ["Sample", "CPU", "Took", "× median", "Of which"];
  const table = (/** @type {typeof rows} */ some) => listing(headings, some, [0, 1, 2, 3]);
  const [hidden, rest] = [slowest.length - rows.length, rows.slice(MOST_SAMPLES)];
  const summary = html("summary", {}, `${rest.length} more`);
  const more = rest.length > 0 && html("details", {}, summary, table(rest));
  if (more) {
    more.open = unfolded;
    more.addEventListener("toggle", () => {
      unfolded = more.open;
    });
  }
  const about = `${figure(samples)} samples, with a median of ${lengthText(median, unit)}.`;
  return [
    html("h2", {}, "The slowest samples"),
    quiet(about + (hidden ? ` The filters hide ${hidden} of the slowest.` : "")),
    table(rows.slice(0, MOST_SAMPLES)),
    more,
  ];
}
