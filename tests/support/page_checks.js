// The part of page_checks.py that runs in the page.
window.checks = {
  clipped: () => {
    const root = document.querySelector("dialog[open]") ?? document.body;
    const found = [],
      walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (const box of [root, document.documentElement]) {
      if (box.scrollWidth > box.clientWidth) found.push(`${box.tagName} scrolls sideways`);
    }
    while (walker.nextNode()) {
      const node = walker.currentNode;
      const parent = node.parentElement;
      const numbers = [...node.data.matchAll(/(?<![\w.,])[-+]?\d+([.,]\d+)*%?/g)];
      if (!numbers.length || parent.closest("select, textarea") || !parent.checkVisibility())
        continue;
      if (getComputedStyle(parent).color === "rgba(0, 0, 0, 0)") continue;
      let [left, right, top, bottom] = [0, document.documentElement.clientWidth, -1e9, 1e9];
      for (let box = parent; box !== document.body; box = box.parentElement) {
        const [style, edges] = [getComputedStyle(box), box.getBoundingClientRect()];
        if (box.matches(".heat tr > * + *")) {
          left = Math.max(left, box.parentElement.firstChild.getBoundingClientRect().right);
        }
        if (style.overflowX === "visible") continue;
        const dots = style.textOverflow === "ellipsis" && box.scrollWidth > box.clientWidth;
        left = Math.max(left, edges.left);
        right = Math.min(right, edges.left + (box.clientWidth || edges.width) - 12 * dots);
        if (style.overflowY === "hidden") {
          [top, bottom] = [Math.max(top, edges.top), Math.min(bottom, edges.bottom)];
        }
      }
      for (const { 0: text, index } of numbers) {
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + text.length);
        const [own, lines] = [range.getBoundingClientRect(), [...range.getClientRects()]];
        const seen = own.right > left + 1 && own.left < right - 1;
        const inside = own.left > left - 1 && own.right < right + 1;
        const isCut = own.bottom > top + 4 && own.top < bottom - 4 && seen && !inside;
        const isBroken =
          lines.filter((line) => line.width).length > 1 && !parent.closest("pre, code");
        if (isCut || isBroken) found.push(`${text} is ${isCut ? "cut" : "broken"} in ${node.data}`);
      }
    }
    return found;
  },

  // A frame of a flame graph may be a hair wide. The arrow keys and the table of callees reach it.
  outOfReach: () => {
    const root = document.querySelector("dialog[open]") ?? document.body;
    const controls = root.querySelectorAll(
      "a, button, select, input, summary, textarea, [tabindex='0']",
    );
    return [...controls].flatMap((control) => {
      if (!control.checkVisibility() || control.matches(".flame [tabindex='-1']")) return [];
      const panel = document.querySelector("details[open] .choices");
      if (panel && !panel.contains(control)) return [];
      control.scrollIntoView({ block: "center", inline: "nearest" });
      const { x, y, width, height } = control.getClientRects()[0];
      const there = document.elementFromPoint(x + width / 2, y + height / 2);
      const isWithin = x >= -1 && x + width <= innerWidth + 1;
      return control.contains(there) && isWithin && control.tabIndex >= 0 ? [] : control.outerHTML;
    });
  },

  violations: async () =>
    (await axe.run({ resultTypes: ["violations"] })).violations
      .filter(({ impact }) => ["serious", "critical"].includes(impact))
      .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`),

  text: (one) => one.textContent.replace(/\s+/g, " ").trim(),
  row: (row) => [...row.children].map((cell) => cell.innerText.replace(/\s+/g, " ").trim()),

  // Each dot's value as its chart's axis gives it, or null if the marks are not on one scale.
  plotted: (chart, byRatio) => {
    const [scale, back] = byRatio ? [Math.log, Math.exp] : [Number, Number];
    const ticks = [...chart.querySelectorAll(".tick")].map((tick) => [
      tick.getAttribute("y") - 4,
      scale(tick.textContent.replaceAll(",", "")),
    ]);
    const slope = (ticks[1][1] - ticks[0][1]) / (ticks[1][0] - ticks[0][0]);
    const at = (y) => ticks[0][1] + (y - ticks[0][0]) * slope;
    if (ticks.some(([y, value]) => Math.abs(at(y) - value) > Math.abs(slope))) return null;
    return [...chart.querySelectorAll("circle")].map((dot) => back(at(dot.getAttribute("cy"))));
  },

  unread: (root) => {
    const shown = [root, ...root.querySelectorAll("*")].filter(
      (one) => one.checkVisibility() && !one.closest("[data-read]"),
    );
    const own = (one) =>
      [...one.childNodes].map((node) => node.data ?? (node.tagName === "WBR" ? "" : " "));
    return shown.flatMap(
      (one) =>
        own(one)
          .join("")
          .match(/\S*\d\S*/g) ?? [],
    );
  },
};
