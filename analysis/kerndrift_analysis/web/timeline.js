// The timeline page: what is in view, what is chosen, and keeping every part in step with that.
import { addressNow, fragmentWith } from "./address.js";
import { button, byId, fill, html, unpacked } from "./dom.js";
import { eventList } from "./eventlist.js";
import { decoded, firstPlace, lengthText, linked } from "./events.js";
import { figure } from "./figures.js";
import { makeFilters } from "./filters.js";
import { fitAll } from "./fitting.js";
import { followGestures } from "./gestures.js";
import { canvas, GUTTER, paintLanes, readTheme, setText, showLane, timeAt } from "./lanes.js";
import { followScriptBox, tellOfScript } from "./scriptbox.js";
import { slowestTable, startOf } from "./slowest.js";
import { eventInWords, foundAt } from "./tips.js";
import { sceneOf } from "./tracks.js";
import { activityTable, runScript, stopScript } from "./userscript.js";

const [NARROWEST, POLL_MS, LIST_MS, ADDRESS_MS] = [10, 500, 250, 350];
const liveSource = byId("timeline").dataset.source;
const first = liveSource ? await fetch(liveSource) : unpacked("trace");
let loaded = decoded(await first.arrayBuffer());
let links = linked(loaded);
/** @type {Scripted | null} */
let scripted = null;
/** @type {Scene} */
let showing;
let inView = { from: 0, to: NARROWEST };
let [chosenEvent, frame, scriptInUse] = [-1, 0, ""];
let [listedAt, listTimer, addressTimer] = [-Infinity, 0, 0];
let following = Boolean(liveSource) && !loaded.ended;
/** While following, how much to show before the end. */
let followed = Infinity;
/** @type {Seek} */
let seeking = null;
const filters = makeFilters(() => loaded, applyFilters);
const allowed = Object.fromEntries(filters.map(({ title, allows }) => [title, allows]));
const showList = eventList(chooseEvent);
const followButton = button("Follow the end", () => {
  following = true;
  moveToEnd();
});

function relist() {
  showList(showing, inView, chosenEvent, seeking);
  [seeking, listedAt] = [null, performance.now()];
  const told = chosenEvent < 0 ? ["Choose an event for more."] : eventInWords(showing, chosenEvent);
  setText("chosen", told.join(" · "));
}

/** A live trace's events and times do not last, so its address has only the filters.
 * @param {"replaceState" | "pushState"} how */
function writeAddress(how = "replaceState") {
  clearTimeout(addressTimer);
  const place = { ...inView, chosen: chosenEvent < 0 ? undefined : chosenEvent };
  const narrowed = filters.map(({ title, written }) => [title.toLowerCase(), written()]);
  const fragment = fragmentWith({ ...(liveSource ? {} : place), ...Object.fromEntries(narrowed) });
  if (fragment !== fragmentWith({})) history[how](null, "", fragment);
  document.body.dataset.shown = location.hash;
}

/** Make a jump that Back undoes. Pans and zooms are too many to be steps. @param {() => void} jump */
function asStep(jump) {
  writeAddress();
  jump();
  writeAddress("pushState");
}

function readAddress() {
  const address = addressNow();
  const [from, to, event] = ["from", "to", "chosen"].map((name) =>
    Number(address.get(name) ?? NaN),
  );
  for (const { title, read } of filters) read(address.get(title.toLowerCase()));
  chosenEvent = event in loaded.time ? event : -1;
  applyFilters();
  const opening = following
    ? -1
    : (loaded.summary.slowest.map((one) => startOf(loaded, one))[0] ?? -1);
  if (from < to && Number.isFinite(to - from)) setView(from, to - from);
  else if (opening >= 0) showSample(opening);
  else showAll();
}

/** @param {Seek} seek */
function repaint(seek = null) {
  seeking = seek ?? seeking;
  canvas.dataset.view = `${inView.from} ${inView.to}`;
  // Browsers refuse an address that changes with every frame.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, ADDRESS_MS);
  if (frame) return;
  frame = requestAnimationFrame(() => {
    paintLanes(showing, inView, chosenEvent);
    // Rows cost more than lanes, and nobody reads them at the speed of a pan.
    clearTimeout(listTimer);
    if (seeking !== "view" || performance.now() - listedAt > LIST_MS) relist();
    else listTimer = setTimeout(relist, LIST_MS / 4);
    setText("width", loaded.count ? `${took(inView.to - inView.from)} in view` : "");
    followButton.hidden = following || !liveSource || Boolean(loaded.ended);
    frame = 0;
    document.body.dataset.shown = location.hash;
  });
}

/** @param {number} value */
function took(value) {
  return lengthText(value, loaded.summary.unit);
}

/** Return what the page holds, with a margin. */
function extent() {
  const [from, to] = [loaded.time[0] ?? 0, loaded.time.at(-1) ?? 0];
  const margin = Math.max(NARROWEST, (to - from) / 100);
  return { from: from - margin, to: to + margin };
}

/** @param {number} from @param {number} width */
function setView(from, width) {
  const all = extent();
  const wide = Math.min(Math.max(width, NARROWEST), all.to - all.from);
  const start = Math.max(all.from, Math.min(from, all.to - wide));
  inView = { from: start, to: start + wide };
  byId("tip").hidden = true;
  const at = loaded.time[chosenEvent];
  repaint(following ? "end" : at >= inView.from && at <= inView.to ? "chosen" : "view");
}

function moveToEnd() {
  setView((loaded.time.at(-1) ?? 0) - followed * 0.98, followed);
}

function showAll() {
  followed = Infinity;
  setView(-Infinity, Infinity);
}

/** Zoom about a pointer, or else about the chosen event if that is in view.
 * @param {number} factor @param {number} [x] */
function zoomBy(factor, x) {
  const [width, at] = [inView.to - inView.from, loaded.time[chosenEvent]];
  const unpointed = at >= inView.from && at <= inView.to ? at : inView.from + width / 2;
  const fixed = x === undefined ? unpointed : timeAt(inView, Math.max(x, GUTTER));
  followed = Math.max(NARROWEST, width * factor);
  if (following) moveToEnd();
  else setView(fixed - ((fixed - inView.from) * followed) / width, followed);
}

/** @param {number} event */
function chooseEvent(event) {
  const [time, width] = [loaded.time[event], inView.to - inView.from];
  [chosenEvent, following] = [event, false];
  if (time < inView.from || time > inView.to) setView(time - width / 2, width);
  showLane(showing, loaded.cpu[event]);
  repaint("chosen");
}

/** Zoom to the stretch between two events. @param {number} from @param {number} to */
function showBetween(from, to) {
  const length = Math.max(NARROWEST, loaded.time[to] - loaded.time[from]);
  following = false;
  setView(loaded.time[from] - length * 0.15, length * 1.3);
  chooseEvent(from);
}

/** @param {number} start */
function showSample(start) {
  showBetween(start, links.partner[start] < 0 ? loaded.count - 1 : links.partner[start]);
}

/** From a table to the lanes. @param {() => void} jump */
function jumpToLanes(jump) {
  asStep(jump);
  byId("stage").scrollIntoView({ block: "nearest" });
}

/** A live trace draws its tables anew twice a second, which must not take the keyboard's place.
 * @param {string} id @param {import("./dom.js").Child[]} parts */
function refill(id, parts) {
  const controls = () => [...byId(id).querySelectorAll("button, summary")];
  const place = controls().indexOf(/** @type {Element} */ (document.activeElement));
  fill(byId(id), parts);
  /** @type {HTMLElement | undefined} */ (controls()[place])?.focus({ preventScroll: true });
}

function applyFilters() {
  showing = sceneOf(loaded, links, scripted, allowed);
  if (!showing.passes[chosenEvent]) chosenEvent = -1;
  byId("passing").textContent = `${figure(showing.listed.length)} of ${figure(loaded.count)}`;
  refill(
    "slowest",
    slowestTable(showing, (start) => jumpToLanes(() => showSample(start))),
  );
  refill("activities", [
    activityTable(showing, (from, to) => jumpToLanes(() => showBetween(from, to))),
  ]);
  fitAll();
  repaint(chosenEvent < 0 ? "view" : "chosen");
}

function describe() {
  const { title, events, lost, duration, unit, notes } = loaded.summary;
  byId("title").textContent = title;
  byId("about").textContent =
    events || !liveSource
      ? `${figure(events)} events in ${took(duration)}, ${figure(lost)} lost. ${loaded.about}`
      : "No event has arrived yet.";
  byId("time-heading").textContent = `At (${unit === "ns" ? unit : "instr."})`;
  const remarks = [loaded.held, ...notes].filter(Boolean);
  fill(
    byId("remarks"),
    remarks.map((text) => html("p", { class: "alarm" }, text)),
  );
  const waiting = loaded.waiting ? " The newest marks wait for the kernel's events." : "";
  const state = loaded.ended ? "The recording has ended." : `Live.${waiting}`;
  if (liveSource) byId("live").textContent = state;
}

/** Return what the script in use makes of a trace. One that fails is turned off.
 * @param {TraceEvents} trace */
async function scriptedOf(trace) {
  try {
    const result = scriptInUse ? await runScript(scriptInUse, trace) : null;
    if (result) tellOfScript(`On. Activities: ${figure(result.activities.from.length)}.`);
    return result;
  } catch (error) {
    scriptInUse = "";
    tellOfScript(/** @type {Error} */ (error).message, true);
    return null;
  }
}

/** A script's result is for one snapshot, so changes to either take turns. */
let turn = Promise.resolve();

/** @param {string} code */
function useScript(code) {
  stopScript();
  scriptInUse = code;
  tellOfScript(code ? "Running…" : "");
  turn = turn.then(async () => {
    if (code !== scriptInUse) return;
    scripted = await scriptedOf(loaded);
    applyFilters();
  });
}

/** @param {TraceEvents} next */
async function takeSnapshot(next) {
  scripted = await scriptedOf(next);
  const [before, was] = [loaded, chosenEvent];
  [loaded, links] = [next, linked(next)];
  const again = firstPlace(next.count, (n) => next.time[n] >= before.time[was]);
  chosenEvent = next.time[again] === before.time[was] && was >= 0 ? again : -1;
  describe();
  applyFilters();
  if (following) moveToEnd();
  else if (inView.to < extent().from) setView(inView.from, inView.to - inView.from);
}

async function keepFollowing() {
  while (liveSource && !loaded.ended) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    const asked = fetch(`${liveSource}?${loaded.version}`);
    const news = await asked.then((answer) => answer.arrayBuffer()).catch(() => null);
    if (!news) {
      byId("live").textContent = "kerndrift has stopped. This is the last that it sent.";
      return;
    }
    if (news.byteLength) turn = turn.then(() => takeSnapshot(decoded(news)));
    await turn;
  }
}

/** @param {number} x @param {number} y */
function showTip(x, y) {
  const [tip, [event, lines]] = [byId("tip"), foundAt(showing, inView, x, y)];
  fill(
    tip,
    lines.map((line, n) => html("div", { class: n ? "quiet" : undefined }, line)),
  );
  tip.hidden = !lines.length;
  tip.style.left = `${Math.max(0, Math.min(x + 12, canvas.clientWidth - tip.offsetWidth))}px`;
  tip.style.top = `${y + 42}px`;
  return event;
}

followGestures({
  pan(pixels) {
    following = false;
    setView(timeAt(inView, GUTTER + pixels), inView.to - inView.from);
  },
  zoom: zoomBy,
  all: () => asStep(showAll),
  hover: showTip,
  pick(x, y) {
    const event = showTip(x, y);
    chosenEvent = showing.passes[event] ? event : -1;
    following &&= chosenEvent < 0;
    repaint(chosenEvent < 0 ? null : "chosen");
  },
});
fill(
  byId("moves"),
  button("Zoom in", () => zoomBy(0.5)),
  button("Zoom out", () => zoomBy(2)),
  button("Show all", () => asStep(showAll)),
  followButton,
  html("span", { id: "width", class: "quiet" }),
);
byId("lanes").addEventListener("scroll", () => repaint());
addEventListener("resize", () => repaint());
const recolour = () => {
  readTheme();
  repaint();
};
addEventListener("themechange", recolour);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolour);

readTheme();
describe();
readAddress();
addEventListener("popstate", readAddress);
const keptScript = followScriptBox(useScript);
if (keptScript) useScript(keptScript);
keepFollowing();
