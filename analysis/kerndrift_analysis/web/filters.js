// The four filters. Each is a default with exceptions, so what a live trace adds follows the default.
import { button, byId, fill, html, quiet } from "./dom.js";
import { taskName } from "./events.js";
import { figure } from "./figures.js";

const MOST_CHOICES = 200;

/** @param {TraceFacts} trace */
function eventNames(trace) {
  return trace.kinds.map(([name]) => name).sort();
}

/** @typedef {(trace: TraceFacts) => [string | number, string][]} Offer */
/** @type {Record<string, Offer>} */
const OFFERS = {
  CPU: (trace) => Array.from({ length: trace.cpus }, (_, n) => [n, `CPU ${n}`]),
  Subsystem: (trace) => eventNames(trace).map((name) => [name.split(".")[0], name.split(".")[0]]),
  Event: (trace) => eventNames(trace).map((name) => [name, name]),
  Task: (trace) => trace.tasks.map((task) => [task, taskName(trace, task)]),
};

/** @param {string} title @param {() => TraceFacts} current @param {() => void} changed */
function oneFilter(title, current, changed) {
  let [usually, exceptions] = [true, new Set()];
  const allows = (/** @type {string | number} */ value) => usually !== exceptions.has(value);
  const [heading, boxes] = [html("summary"), html("div")];
  const search = html("input", {
    type: "search",
    placeholder: "Find",
    "aria-label": `Find ${title}`,
  });
  const tell = () => {
    const state = exceptions.size ? `${usually ? "all but" : "only"} ${exceptions.size}` : "";
    heading.textContent = `${title}: ${state || (usually ? "all" : "none")}`;
    heading.classList.toggle("narrowed", !usually || exceptions.size > 0);
  };
  const found = () =>
    [...new Map(OFFERS[title](current()))].filter(([, text]) =>
      text.toLowerCase().includes(search.value.trim().toLowerCase()),
    );
  /** @param {(string | number)[]} values @param {boolean} on */
  const turn = (values, on) => {
    for (const value of values) exceptions[on === usually ? "delete" : "add"](value);
    tell();
    changed();
  };
  const offer = () => {
    const offered = found();
    const labels = offered.slice(0, MOST_CHOICES).map(([value, text]) => {
      const box = html("input", { type: "checkbox", checked: allows(value) ? "" : undefined });
      box.addEventListener("change", () => turn([value], box.checked));
      return html("label", {}, box, ` ${text}`);
    });
    const more = offered.length - labels.length;
    const rest = more > 0 && quiet(`Type a name to find ${figure(more)} more.`);
    fill(boxes, labels, offered.length ? rest : quiet("None has that name."));
  };
  const every = (/** @type {boolean} */ on) => () => {
    if (!search.value.trim()) [usually, exceptions] = [on, new Set()];
    turn(
      found().map(([value]) => value),
      on,
    );
    offer();
  };
  const tools = html("div", {}, search, button("All", every(true)), button("None", every(false)));
  const panel = html("div", { class: "choices" }, tools, boxes);
  const details = html("details", { name: "filter", id: `filter-${title}` }, heading, panel);
  details.addEventListener("toggle", () => details.open && offer());
  search.addEventListener("input", offer);
  for (const kind of ["pointerdown", "focusin"]) {
    addEventListener(kind, (event) => {
      if (!event.composedPath().includes(details)) details.open = false;
    });
  }
  details.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    details.open = false;
    heading.focus();
  });
  byId("filters").append(details);
  return {
    allows,
    /** As the address has it: `only` or `but`, and a line for each exception. */
    written: () =>
      usually && !exceptions.size
        ? undefined
        : [usually ? "but" : "only", ...exceptions].join("\n"),
    /** @param {string | null} written */
    read(written) {
      const [mode, ...texts] = (written ?? "but").split("\n");
      const values = ["CPU", "Task"].includes(title) ? texts.map(Number) : texts;
      [usually, exceptions] = [mode !== "only", new Set(/** @type {unknown[]} */ (values))];
      tell();
      if (details.open) offer();
    },
  };
}

/** @param {() => TraceFacts} current @param {() => void} changed */
export function makeFilters(current, changed) {
  return Object.keys(OFFERS).map((title) => ({ title, ...oneFilter(title, current, changed) }));
}
