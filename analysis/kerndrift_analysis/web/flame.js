// A flame graph of one call tree, or of the difference between two.
import { Call } from "./calltree.js";
import { button, fill, html, listing, quiet } from "./dom.js";
import { figure, fromTo, rounded, signed } from "./figures.js";
import { fitAll } from "./fitting.js";
import { go } from "./navigation.js";

const NARROWEST_FRAME = 0.002;
const MOST_CALLEES = 8;

/** @type {WeakMap<Element, (path: string) => void>} */
const zoomers = new WeakMap();

/** @typedef {{ name: string, own: number[], total: number[], width: number,
 *   callees: Frame[] }} Frame */

/** Return the callees of two sides in pairs. Where one kernel has a further function on the way,
 * the other's calls move beneath it, or all below would seem removed and added again.
 * @param {Call[]} calls @returns {[number, Call[]][]} */
function pairedCallees(calls) {
  const left = calls.map((call) => new Map(call.callees));
  /** @type {Map<number, Call[]>} */
  const pairs = new Map();
  for (const [side, own] of calls.length === 2 ? left.entries() : []) {
    const others = left[1 - side];
    for (const [id, call] of own) {
      if (calls[1 - side].callees.has(id)) continue;
      const standIn = new Call();
      for (const { id: deeper } of call.beneath()) {
        const moved = !calls[side].callees.has(deeper) && !pairs.has(deeper) && others.get(deeper);
        if (moved && others.delete(deeper)) standIn.callees.set(deeper, moved);
      }
      if (standIn.callees.size) pairs.set(id, side ? [standIn, call] : [call, standIn]);
    }
  }
  const ids = new Set(left.flatMap((own) => [...own.keys()]));
  return [...ids].map((id) => [id, pairs.get(id) ?? left.map((own) => own.get(id) ?? new Call())]);
}

/** A frame is as wide as the larger side of everything in it, so vanished code is seen too.
 * @param {string} name @param {Call[]} calls @param {Functions} functions
 * @param {number[]} operations How many each side's tree is of. @returns {Frame} */
function frameOf(name, calls, functions, operations) {
  const callees = pairedCallees(calls).map(([id, both]) =>
    frameOf(functions[id][0], both, functions, operations),
  );
  const own = calls.map((call, side) => call.own / operations[side]);
  const total = own.map((n, side) => callees.reduce((sum, frame) => sum + frame.total[side], n));
  const width = callees.reduce((sum, frame) => sum + frame.width, Math.max(...own));
  return { name, own, total, width, callees };
}

/** @param {Frame} frame */
function ownChange(frame) {
  return frame.own[frame.own.length - 1] - frame.own[0];
}

/** @param {Frame} frame @returns {number} */
function largestChange(frame) {
  const below = frame.callees.map(largestChange);
  return below.reduce((a, b) => Math.max(a, b), Math.abs(ownChange(frame)));
}

/** @param {Frame} frame @param {number[]} path Each step is a place among the callees. */
function framesAlong(frame, path) {
  const frames = [frame];
  for (const step of path) {
    const next = frames[frames.length - 1].callees[step];
    if (!next) break;
    frames.push(next);
  }
  return frames;
}

/** Up and down go to the caller and to a callee, and left and right along a row.
 * @param {HTMLElement} graph @param {KeyboardEvent} event */
function frameFor(graph, { key, target }) {
  const from = /** @type {HTMLButtonElement} */ (target);
  const frames = [...graph.querySelectorAll("button")];
  const path = from.dataset.path ?? "";
  const row = frames.filter((one) => one.dataset.depth === from.dataset.depth);
  const beside = (/** @type {number} */ step) => row[row.indexOf(from) + step];
  const next = frames[frames.indexOf(from) + 1];
  return {
    ArrowLeft: beside(-1),
    ArrowRight: beside(1),
    ArrowUp: frames.find((one) => one.dataset.path === path.replace(/\.?\d+$/, "")),
    ArrowDown: Number(next?.dataset.depth) > Number(from.dataset.depth) ? next : undefined,
  }[key];
}

/** Have the open graph fill its width with the frame that the address names.
 * @param {string | null} path */
export function zoomFlame(path) {
  for (const box of document.querySelectorAll("#flame")) zoomers.get(box)?.(path ?? "");
}

/** @param {{ roots: Call[], operations: number[], digits: number }} profiled
 * @param {Functions} functions */
export function flameGraph({ roots, operations, digits }, functions) {
  const root = frameOf("all", roots, functions, operations);
  const largest = largestChange(root);
  const graph = html("div", { class: "flame", role: "group", "aria-label": "Flame graph" });
  const [said, callees] = [html("p", { class: "reading", "aria-live": "polite" }), html("div")];
  const hint = "Choose a frame to zoom. The arrow keys move between frames.";
  const box = html("div", { id: "flame" }, quiet(hint), said, graph, callees);
  const round = (/** @type {number} */ value) => rounded(value, digits);
  const changeOf = (/** @type {number[]} */ both) => signed(round(both[1] - both[0]));
  /** @param {number[]} amounts */
  const told = (amounts) =>
    fromTo(...amounts.map(round)) + (amounts.length > 1 ? ` (${changeOf(amounts)})` : "");
  /** @param {Frame} frame */
  const inWords = ({ name, own, total }) =>
    `${name}: itself ${told(own)}, with callees ${told(total)}`;
  /** @param {string} name @param {number[]} path */
  const zoomButton = (name, path) =>
    button(html("span", {}, name), () => go({ frame: path.join(".") || undefined }), {
      "data-path": path.join("."),
    });

  /** @param {Frame} frame @param {number[]} path @param {number} left @param {number} width */
  function frameButton(frame, path, left, width) {
    const [made, change] = [zoomButton(frame.name, path), ownChange(frame)];
    const step = Math.min(4, Math.floor(Math.sqrt(Math.abs(change) / largest) * 5));
    made.className = round(change) ? `${change > 0 ? "slower" : "faster"}-${step}` : "unchanged";
    made.tabIndex = -1;
    made.dataset.depth = String(path.length);
    made.style.cssText = `left:${left * 100}%;width:${width * 100}%;--depth:${path.length}`;
    for (const kind of ["focus", "mouseover"]) {
      made.addEventListener(kind, () => {
        said.textContent = inWords(frame);
      });
    }
    return made;
  }

  /** Frames that are too narrow for a finger are here too. @param {Frame} frame
   * @param {number[]} path */
  function calleeTables(frame, path) {
    const size = (/** @type {Frame} */ { total }) => Math.abs(total[0] - (total[1] ?? 0));
    const rows = [...frame.callees.entries()]
      .sort(([, a], [, b]) => size(b) - size(a))
      .map(([n, { name, total }]) => [
        ...(total.length > 1 ? [changeOf(total)] : []),
        ...total.map((amount) => figure(round(amount))),
        zoomButton(name, [...path, n]),
      ]);
    const figures = roots.length > 1 ? ["Change", "Base", "New"] : ["Figure"];
    /** @param {typeof rows} some */
    const table = (some) =>
      listing([...figures, "Callee, with its callees"], some, [...figures.keys()]);
    const rest = rows.slice(MOST_CALLEES);
    return [
      rows.length > 0 && table(rows.slice(0, MOST_CALLEES)),
      rest.length > 0 && html("details", {}, html("summary", {}, "More callees"), table(rest)),
    ];
  }

  let shown = "none";
  zoomers.set(box, (asked) => {
    if (asked === shown) return;
    shown = asked;
    const steps = asked ? asked.split(".").map(Number) : [];
    const along = framesAlong(root, steps);
    const [path, chosen] = [steps.slice(0, along.length - 1), along[along.length - 1]];
    const [whole, hadFocus] = [chosen.width || 1, box.contains(document.activeElement)];
    const frames = along.map((frame, depth) => frameButton(frame, path.slice(0, depth), 0, 1));
    /** @param {Frame} frame @param {number[]} at @param {number} left @returns {number} Depth. */
    function drawCallees(frame, at, left) {
      let depth = at.length;
      frame.callees.forEach((callee, n) => {
        const [own, width] = [[...at, n], callee.width / whole];
        if (width >= NARROWEST_FRAME) {
          frames.push(frameButton(callee, own, left, width));
          depth = Math.max(depth, drawCallees(callee, own, left));
        }
        left += width;
      });
      return depth;
    }
    graph.style.setProperty("--depth", String(drawCallees(chosen, path, 0) + 1));
    fill(graph, frames);
    fill(callees, calleeTables(chosen, path));
    fitAll();
    said.textContent = inWords(chosen);
    frames[path.length].tabIndex = 0;
    if (hadFocus) frames[path.length].focus();
  });
  graph.addEventListener("keydown", (event) => {
    if (!event.key.startsWith("Arrow") || event.altKey) return;
    event.preventDefault();
    const next = frameFor(graph, event);
    if (!next) return;
    for (const stop of graph.querySelectorAll("[tabindex='0']"))
      stop.setAttribute("tabindex", "-1");
    next.tabIndex = 0;
    next.focus();
  });
  return box;
}
