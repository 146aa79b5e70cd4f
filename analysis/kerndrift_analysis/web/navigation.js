// The report's steps in the browser's history. Back undoes one, and Close all of an open cell's.
import { addressNow, fragmentWith } from "./address.js";

/** A cell has its own sheet, baseline and metric, so that opening one never changes the map. */
const OF_A_CELL = ["row", "column", "of", "against", "in", "frame"];
const NO_CELL = Object.fromEntries(OF_A_CELL.map((name) => [name, undefined]));

/** Return how many steps ago the open cell was opened, or 0 if a link led straight to it. */
function stepsInCell() {
  return Number(history.state?.steps ?? 0);
}

/** @param {import("./address.js").Changes} changes */
export function go(changes) {
  const [fragment, wasOpen] = [fragmentWith(changes), addressNow().has("row")];
  if (fragment === fragmentWith({})) return;
  const steps = wasOpen ? stepsInCell() && stepsInCell() + 1 : 1;
  history.pushState({ steps }, "", fragment);
  dispatchEvent(new Event("popstate"));
}

export function leaveCell() {
  const steps = stepsInCell();
  if (steps && steps < history.length) return history.go(-steps);
  history.replaceState(null, "", fragmentWith(NO_CELL));
  dispatchEvent(new Event("popstate"));
}

// A link within the page changes only what it names.
addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a[href^='#']");
  if (!(link instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) {
    return;
  }
  event.preventDefault();
  go(Object.fromEntries(new URLSearchParams(link.hash.slice(1))));
});
