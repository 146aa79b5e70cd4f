// Benchmarks by variants, over the timeline of known causes.
import { breakable, html } from "./dom.js";
import { fitted } from "./fitting.js";

/** @type {Record<string, [number, number]>} */
const MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
  PageUp: [-10, 0],
  PageDown: [10, 0],
  Home: [0, -Infinity],
  End: [0, Infinity],
};

/** @param {Contents["legend"]} entries */
export function legendOf(entries) {
  const chips = entries.map(([shade, text]) => html("span", { class: `chip ${shade}` }, text));
  return html("div", { class: "legend" }, chips);
}

/** @param {string} name @param {HTMLElement[]} cells */
function namedRow(name, cells) {
  return html("tr", {}, html("th", { scope: "row" }, breakable(name)), cells);
}

/** @param {Sheet["timelines"][0]} line */
function causeCells(line) {
  return line.states.map((state) => {
    const look = state === line.costs_when ? "present" : "quiet";
    return html("td", { class: look, "aria-label": state }, state === "unknown" && "?");
  });
}

/** Keep a column's text out of sight while the names or the edge would cut it.
 * @param {HTMLElement} box @param {HTMLTableElement} table */
function wholeColumns(box, table) {
  const [corner, ...headings] = table.rows[0].cells;
  const update = () => {
    const from = corner.getBoundingClientRect().right;
    const to = box.getBoundingClientRect().left + box.clientWidth;
    const spans = headings.map((heading) => heading.getBoundingClientRect());
    spans.forEach(({ left, right }, n) => {
      const cut = [from, to].some((edge) => left < edge - 1 && right > edge + 1);
      if (cut === headings[n].classList.contains("cut")) return;
      for (const row of table.rows) row.cells[n + 1]?.classList.toggle("cut", cut);
    });
  };
  box.addEventListener("scroll", update);
  return fitted(box, () => {
    box.style.scrollPadding = `${(table.tHead?.offsetHeight ?? 0) + 4}px 4px 4px ${corner.offsetWidth + 6}px`;
    update();
  });
}

/** One cell is in the order of Tab, and the arrow keys move that.
 * @param {HTMLElement} table @param {HTMLElement[][]} grid
 * @param {(row: number, column: number) => void} reached
 * @param {(row: number, column: number) => void} open */
function followKeys(table, grid, reached, open) {
  let [row, column] = [0, 0];
  /** @param {EventTarget | null} target */
  const mark = (target) => {
    const cell = /** @type {Element} */ (target).closest("td");
    const found = cell ? grid.findIndex((cells) => cells.includes(cell)) : -1;
    if (!cell || found < 0) return null;
    const before = grid[row][column];
    [row, column] = [found, grid[found].indexOf(cell)];
    before.tabIndex = -1;
    before.classList.remove("chosen");
    cell.tabIndex = 0;
    cell.classList.add("chosen");
    reached(row, column);
    return cell;
  };
  /** @param {EventTarget | null} target */
  const reach = (target) => {
    const cell = mark(target);
    cell?.focus({ preventScroll: true });
    cell?.scrollIntoView({ block: "nearest", inline: "nearest" });
    return cell;
  };
  grid[0]?.[0]?.setAttribute("tabindex", "0");
  // A click must end on the cell that it began on, so only the keyboard's focus scrolls.
  table.addEventListener("focusin", ({ target }) => {
    if (mark(target)?.matches(":focus-visible")) reach(target);
  });
  table.addEventListener("click", ({ target }) => reach(target) && open(row, column));
  table.addEventListener("keydown", (event) => {
    const move = MOVES[event.key];
    if (event.altKey || !(move || ["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    if (!move) return reach(event.target) && open(row, column);
    /** @template T @param {T[]} list @param {number} place */
    const near = (list, place) => list[Math.max(0, Math.min(list.length - 1, place))];
    return reach(near(near(grid, row + move[0]), column + move[1]));
  });
}

/** @param {Sheet} sheet @param {Column[]} view @param {boolean} everyCause
 * @param {(row: number, column: number) => void} open */
export function heatMap(sheet, view, everyCause, open) {
  const grid = sheet.benchmarks.map((_, row) =>
    view.map(({ looks }, column) => {
      const [text, shade, note] = looks[row];
      const place = { "data-row": row, "data-column": column };
      return html("td", { class: shade, ...place }, text, note && html("small", {}, ` ${note}`));
    }),
  );
  const causes = sheet.timelines.filter(
    (line) => everyCause || (line.states.includes("on") && line.states.includes("off")),
  );
  const states = causes.map(causeCells);
  /** @param {string} name @param {string[]} texts */
  const headings = (name, texts) => {
    const cells = texts.map((text) => html(text ? "th" : "td", {}, breakable(text)));
    return html("tr", { class: name.toLowerCase() }, html("th", {}, name), cells);
  };
  const [names, units] = [sheet.sides.map((side) => side.short), view.map((one) => one.unit)];
  const rows = sheet.benchmarks.map((name, row) => namedRow(name, grid[row]));
  const causeRows = causes.map((line, n) => namedRow(line.title, states[n]));
  const table = html(
    "table",
    { class: "heat", role: "grid", "aria-label": "Heat map" },
    html("thead", {}, headings("Variant", names), headings("Unit", units)),
    html("tbody", {}, rows),
    causes.length > 0 &&
      html("tbody", { class: "timeline" }, namedRow("Known causes", []), causeRows),
  );
  const hint =
    "Beneath the last benchmark, a bar marks where a known cause costs something. " +
    "Choose one for the evidence.";
  const evidence = html("p", { class: "reading", "aria-live": "polite" }, hint);
  /** @param {number} row @param {number} column */
  const tell = (row, column) => {
    const line = causes[row - grid.length];
    if (!line) return;
    const where = `${line.title} on ${sheet.sides[column].label}`;
    evidence.textContent = `${where} is ${line.states[column]}: ${line.evidence[column]}`;
  };
  followKeys(table, [...grid, ...states], tell, (row, column) => {
    if (row < grid.length) open(row, column);
  });
  table.addEventListener("mouseover", ({ target }) => {
    const cell = /** @type {HTMLElement} */ (target);
    if (!cell.dataset.row) return;
    const [row, column] = [cell.dataset.row, cell.dataset.column].map(Number);
    const { base, cells, looks } = view[column];
    const against = base === null ? "" : ` against ${sheet.sides[base].label}`;
    const said = cells[row] ? [cells[row].verdict, cells[row].reason] : [looks[row][3]];
    const where = `${sheet.benchmarks[row]} on ${sheet.sides[column].label}${against}`;
    cell.title = [where, ...said].filter(Boolean).join("\n");
  });
  const box = wholeColumns(html("div", { class: "map" }, table), table);
  return { grid, element: html("div", {}, box, causes.length > 0 && evidence) };
}
