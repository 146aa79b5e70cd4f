// What depends on the width of its box. Only that is redone on a resize, so nothing else is lost.

/** @type {WeakMap<Element, (width: number) => void>} */
const fitters = new WeakMap();
/** @type {WeakMap<Element, number>} */
const fittedTo = new WeakMap();

/** @template {Element} T @param {T} box @param {(width: number) => void} fit */
export function fitted(box, fit) {
  box.classList.add("fitted");
  fitters.set(box, fit);
  return box;
}

/** A table that scrolled would cut numbers at its edge, so one too wide has its rows wrap.
 * @param {Element} box */
function stackIfWide(box) {
  box.classList.remove("stacked");
  box.classList.toggle("stacked", box.scrollWidth > box.clientWidth);
}

export function fitAll() {
  const boxes = [...document.querySelectorAll(".fitted")];
  const widths = boxes.map((box) => box.clientWidth);
  boxes.forEach((box, n) => {
    if (!widths[n] || widths[n] === fittedTo.get(box)) return;
    fittedTo.set(box, widths[n]);
    (fitters.get(box) ?? (() => stackIfWide(box)))(widths[n]);
  });
}

// The page's width also changes when its scroll bar comes or goes.
new ResizeObserver(() => requestAnimationFrame(fitAll)).observe(document.documentElement);
addEventListener("resize", fitAll);
addEventListener("toggle", fitAll, true);
