// Users' scripts. They run in a worker, which has no page to change, inherits the ban on the
// network, and can be stopped. Only the box's text and this file's become code; events go as data.
import { button, html, listing, quiet } from "./dom.js";
import { detailOf, lengthText, taskName } from "./events.js";
import { figure } from "./figures.js";

const MOST_ACTIVITIES = 200;
/** @type {(() => void) | undefined} */
let abandon;

/** The worker's part. @param {TraceEvents} trace
 * @param {((event: object) => unknown) | false} filter
 * @param {((event: object, marks: object) => void) | false} group @returns {Scripted} */
function applyScript(trace, filter, group) {
  if (!filter && !group) throw new Error("define filter(event) or group(event, { begin, end })");
  if ([filter, group].some((own) => own && own.constructor !== Function)) {
    throw new Error("filter and group must be plain functions: leave out async and *");
  }
  const kept = new Uint8Array(trace.count).fill(1);
  /** @type {{ name: string, from: number, to: number }[]} */
  const begun = [];
  const open = new Map();
  let [n, losing] = [0, 0];
  const marks = {
    /** @param {unknown} key @param {unknown} name */
    begin(key, name = key) {
      if (losing) return;
      begun.push({ name: String(name), from: n, to: -1 });
      open.set(key, begun.at(-1));
    },
    /** @param {unknown} key */
    end(key) {
      if (open.has(key)) open.get(key).to = n;
      open.delete(key);
    },
  };
  const subsystems = trace.kinds.map(([name]) => name.split(".")[0]);
  const taskNames = trace.tasks.map((task) => taskName(trace, task));
  for (; n < trace.count; n++) {
    const event = {
      time: trace.time[n],
      cpu: trace.cpu[n],
      name: trace.kinds[trace.kind[n]][0],
      subsystem: subsystems[trace.kind[n]],
      argument: trace.argument[n],
      detail: detailOf(trace, n),
      task: trace.tasks[trace.task[n]],
      taskName: taskNames[trace.task[n]],
    };
    // An end that was lost would make an activity last until the next one's.
    if (event.name === "trace.LOST" && ++losing) open.clear();
    if (event.name === "trace.RESUMED" && losing) losing--;
    if (filter && !filter(event)) kept[n] = 0;
    if (group) group(event, marks);
  }
  const ended = begun.filter((one) => one.to >= 0);
  const names = [...new Set(ended.map((one) => one.name))];
  const places = new Map(names.map((name, place) => [name, place]));
  const name = ended.map((one) => places.get(one.name) ?? 0);
  const [from, to] = [ended.map((one) => one.from), ended.map((one) => one.to)];
  return { kept, activities: { names, name, from, to } };
}

export function stopScript() {
  abandon?.();
}

/** Resolves to null if it is stopped, as by the next one.
 * @param {string} code @param {TraceEvents} trace @returns {Promise<Scripted | null>} */
export function runScript(code, trace) {
  stopScript();
  const given = ["filter", "group"].map((name) => `typeof ${name} === "function" && ${name}`);
  const ours = `${taskName}\n${detailOf}\n${applyScript}`;
  const start = `self.onmessage = ({ data }) => self.postMessage(applyScript(data, ${given}));`;
  // Theirs comes last, or what it leaves open would run on into ours, and fail there.
  const before = `(() => {${ours}\n${start}})();`;
  const source = `${before}\n${code.trimEnd()}`;
  const address = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(address);
  return new Promise((resolve, reject) => {
    abandon = () => resolve(null);
    worker.onmessage = ({ data }) => data?.kept && resolve(data);
    worker.onerror = (event) => {
      event.preventDefault();
      const own = event.lineno - before.split("\n").length;
      const line = own > 0 ? `Line ${own}: ` : "";
      reject(new Error(line + (event.message ?? "it cannot start").replace(/^Uncaught /, "")));
    };
    worker.postMessage(trace);
  }).finally(() => {
    worker.terminate();
    URL.revokeObjectURL(address);
  });
}

/** @param {Scene} scene @param {(from: number, to: number) => void} show Takes two events. */
export function activityTable({ trace, passes, activities }, show) {
  const { names, name, from, to } = activities;
  const lengthOf = (/** @type {number} */ n) => trace.time[to[n]] - trace.time[from[n]];
  const groups = names.map((text) => ({
    text,
    all: /** @type {number[]} */ ([]),
    total: 0,
    top: -1,
  }));
  name.forEach((place, n) => {
    if (!passes[from[n]]) return;
    const group = groups[place];
    group.all.push(lengthOf(n));
    group.total += lengthOf(n);
    if (group.top < 0 || lengthOf(n) > lengthOf(group.top)) group.top = n;
  });
  const found = groups.filter(({ all }) => all.length).sort((a, b) => b.total - a.total);
  const took = (/** @type {number} */ value) => lengthText(value, trace.summary.unit);
  const rows = found.slice(0, MOST_ACTIVITIES).map(({ text, all, total, top }) => {
    const sorted = Float64Array.from(all).sort();
    const rank = (/** @type {number} */ percent) =>
      sorted[Math.ceil((percent * all.length) / 100) - 1];
    const longest = button(took(lengthOf(top)), () => show(from[top], to[top]), {
      title: "Show it in the lanes",
    });
    return [
      text,
      figure(all.length),
      ...[sorted[0], rank(50), rank(99)].map(took),
      longest,
      took(total),
    ];
  });
  const headings = ["Activity", "Count", "Min", "Median", "p99", "Max", "Total"];
  const more = found.length - rows.length;
  return html(
    "div",
    {},
    rows.length > 0 && listing(headings, rows, [1, 2, 3, 4, 5, 6]),
    more > 0 && quiet(`${figure(more)} more have smaller totals.`),
  );
}
