// The dialog that holds the cell which the address names.
import { cellInFull } from "./cell.js";
import { viewOf } from "./changes.js";
import { blob, button, byId, fill, html } from "./dom.js";
import { zoomFlame } from "./flame.js";
import { leaveCell } from "./navigation.js";

const drawer = /** @type {HTMLDialogElement} */ (byId("cell"));
/** What is in it. This is empty from the moment that the address has closed it. */
let holding = "";
/** @type {Element | null} */
let cellOnMap = null;

function shut() {
  if (!holding) return;
  holding = "";
  drawer.close();
  // A cell that the address opened has no control to return to.
  const focused = document.activeElement;
  if (cellOnMap && (focused === document.body || drawer.contains(focused))) {
    cellOnMap.setAttribute("tabindex", "0");
    /** @type {HTMLElement} */ (cellOnMap).focus();
  }
}

/** @param {Contents} contents @param {URLSearchParams} address @param {string} page */
export async function drawCell(contents, address, page) {
  const sheets = page === "machines" ? contents.machines : contents.sheets;
  const sheet = sheets[Number(address.get("of") ?? address.get("sheet"))] ?? sheets[0];
  const [row, column] = ["row", "column"].map((name) => Number(address.get(name) ?? Number.NaN));
  if (!sheet || !(row in sheet.benchmarks && column in sheet.sides)) return shut();
  const [ownBaseline, ownMetric] = [address.get("against"), address.get("in")];
  const ofMap = (/** @type {string} */ name) => (page === "map" ? address.get(name) : null);
  const behind = viewOf(sheet, ofMap("baseline"), ofMap("metric"));
  const { baseline, metric, columns } = viewOf(
    sheet,
    ownBaseline ?? behind.baseline,
    ownMetric ?? behind.metric,
  );
  const wanted = JSON.stringify([sheet.key, row, column, baseline, metric]);
  const isNew = wanted !== holding || !drawer.open;
  if (isNew) {
    const parts = [blob(`${sheet.key}-row-${row}`), blob(`${sheet.key}-settings`)];
    const [view, data, settings] = await Promise.all([columns, ...parts]);
    const judged = view[column];
    const places = judged.base === null ? [column] : [judged.base, column];
    const isOnMap = baseline === behind.baseline && metric === behind.metric;
    const apart = page === "map" && !isOnMap;
    const { model } = contents;
    fill(
      drawer,
      html(
        "div",
        { class: "closing" },
        button("Close", () => drawer.close()),
      ),
      cellInFull({ sheet, judged, metric, row, places, data, settings, model, apart }),
    );
    const cells = byId(page).querySelectorAll(`[data-row="${row}"][data-column="${column}"]`);
    cellOnMap = cells[page === "machines" ? sheets.indexOf(sheet) : 0] ?? null;
    holding = wanted;
    if (!drawer.open) drawer.showModal();
    drawer.scrollTop = 0;
  }
  zoomFlame(address.get("frame"));
  if (isNew && address.has("frame"))
    drawer.querySelector("#flame")?.scrollIntoView({ block: "center" });
}

drawer.addEventListener("close", () => {
  if (holding && !drawer.open) leaveCell();
});
drawer.addEventListener("click", (event) => {
  if (event.target === drawer && event.offsetX < 0) drawer.close();
});
