// The report's pages, and drawing whichever the address asks for.
import { addressNow } from "./address.js";
import { drawChanges } from "./changes.js";
import { costsPage } from "./costs.js";
import { blob, byId, fill } from "./dom.js";
import { drawCell } from "./drawer.js";
import { fitAll } from "./fitting.js";
import { drawHistory } from "./history.js";
import { machinesPage } from "./machines.js";
import { go } from "./navigation.js";
import { workersPage } from "./workers.js";

/** @type {Contents} */
const contents = await blob("report");
const tabs = [...document.querySelectorAll("nav a")];
const firstTitle = document.title;
/** @type {Map<string, string>} */
const drawnAs = new Map();
let drawing = Promise.resolve();

/** @type {Record<string, (address: URLSearchParams) => Promise<void>>} */
const PAGES = {
  map: (address) => drawChanges(contents, address),
  async costs() {
    fill(byId("costs"), costsPage(contents.sheets));
  },
  async workers() {
    fill(byId("workers"), workersPage(contents.sheets));
  },
  // Its tables are plain HTML.
  async overheads() {},
  async machines() {
    const views = await Promise.all(contents.machines.map(({ key }) => blob(`${key}-view-0`)));
    const page = machinesPage(contents, views, (of, row, column) => go({ of, row, column }));
    fill(byId("machines"), page);
  },
  async history() {
    for (const n of contents.histories.keys()) {
      drawHistory(byId(`trends-${n}`), await blob(`history-${n}`));
    }
  },
};

async function draw() {
  const [shown, address] = [location.hash, addressNow()];
  const names = tabs.map((tab) => tab.getAttribute("data-page"));
  const asked = address.get("page") ?? (address.has("sheet") ? "map" : null);
  const page = (names.includes(asked) ? asked : names[0]) ?? "map";
  tabs.forEach((tab, n) => {
    tab.ariaCurrent = names[n] === page ? "page" : null;
  });
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== page;
  // A page that is drawn already is left alone, and so keeps its scrolling and its focus.
  const settings = page === "map" ? ["sheet", "baseline", "metric", "causes"] : [];
  const wanted = JSON.stringify(settings.map((name) => address.get(name)));
  if (wanted !== drawnAs.get(page)) await PAGES[page](address);
  drawnAs.set(page, wanted);
  const heading = byId(page).querySelector(":not([hidden]) > h1");
  const many = page === "map" && contents.sheets.length > 1;
  document.title = many && heading ? `${heading.textContent} · kerndrift` : firstTitle;
  await drawCell(contents, address, page);
  fitAll();
  document.body.dataset.shown = shown;
}

function redraw() {
  drawing = drawing.then(draw).catch(reportError);
}

addEventListener("popstate", redraw);
redraw();
