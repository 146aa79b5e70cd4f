// Painting the lanes. A frame's work goes by its pixels, however many events there are.
import { byId, SMALL_FONT, widthOf } from "./dom.js";
import { detailOf, firstPlace, taskName } from "./events.js";
import { exact, shortened } from "./figures.js";
import { runnerOf } from "./tracks.js";

export const GUTTER = 54;
export const ROW = 16;
const [AXIS, MOST_ARROWS] = [24, 200];
/** Each strip's top and height within a lane. Rows of activities follow. */
export const STRIPS = { samples: [4, 13], tasks: [19, 22], interrupts: [42, 13], events: [56, 7] };
export const LANE = 66;
// After Okabe and Ito, and light enough for black labels in either theme.
const HUES = ["#56b4e9", "#e6b422", "#3fbf9a", "#cc79a7", "#f0e442", "#b0a8ee", "#c9a488"];
export const canvas = /** @type {HTMLCanvasElement} */ (byId("canvas"));
/** @type {Map<string | number, string>} */
const hues = new Map();
/** @type {Record<string, string>} */
const inks = {};

/** @param {string | number} key */
function hueOf(key) {
  if (!hues.has(key)) hues.set(key, HUES[hues.size % HUES.length]);
  return hues.get(key) ?? "";
}

/** The same text again would still have the page laid out. @param {string} id @param {string} text */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function readTheme() {
  for (const name of ["paper", "ink", "quiet", "rule", "tint", "link", "slower", "faster"]) {
    canvas.style.color = `var(--${name})`;
    inks[name] = getComputedStyle(canvas).color;
  }
}

/** @param {HTMLCanvasElement} element @param {number} width @param {number} height */
function cleared(element, width, height) {
  const [across, down] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  if (element.width !== across || element.height !== down) {
    Object.assign(element, { width: across, height: down });
    Object.assign(element.style, { width: `${width}px`, height: `${height}px` });
  }
  const pen = /** @type {CanvasRenderingContext2D} */ (element.getContext("2d"));
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  return Object.assign(pen, { font: SMALL_FONT, textBaseline: "middle" });
}

/** @param {Scene} scene */
export function laneHeight(scene) {
  return LANE + ROW * Math.max(0, ...scene.lanes.map((lane) => lane.activities.length));
}

/** @param {Stretch} view @param {number} x */
export function timeAt(view, x) {
  return view.from + ((x - GUTTER) / (canvas.clientWidth - GUTTER)) * (view.to - view.from);
}

/** @param {Stretch} view @param {number} width @param {string} unit */
function paintAxis(view, width, unit) {
  const pen = cleared(/** @type {HTMLCanvasElement} */ (byId("axis")), width, AXIS);
  const scale = (width - GUTTER) / (view.to - view.from);
  const room = Math.max(105, widthOf(exact(Math.round(view.to))) + 16);
  const power = 10 ** Math.floor(Math.log10(room / scale));
  const step = Math.max(1, power * ([1, 2, 5].find((n) => n * power * scale >= room) ?? 10));
  const size = unit === "ns" ? ([3, 2, 1].find((n) => step >= 1000 ** n / 10) ?? 0) : 0;
  pen.fillStyle = inks.quiet;
  pen.fillText(unit === "ns" ? ["ns", "µs", "ms", "s"][size] : "instr.", 6, 11);
  for (let n = Math.max(0, Math.ceil(view.from / step)), left = 99; left--; n++) {
    const x = Math.round(GUTTER + (n * step - view.from) * scale);
    if (x > width) break;
    pen.fillRect(x, 6, 1, AXIS);
    const text = exact((n * step) / 1000 ** size);
    if (x + 4 + widthOf(text) <= width) pen.fillText(text, x + 4, 11);
  }
}

/** @param {string[]} texts @param {number} room */
function labelWithin(texts, room) {
  const fits = (/** @type {string} */ text) => widthOf(text) <= room;
  return texts.find(fits) ?? shortened(texts[0], fits);
}

/** Scroll the lanes so that this CPU's is in sight. @param {Scene} scene @param {number} cpu */
export function showLane(scene, cpu) {
  const [box, each] = [byId("lanes"), laneHeight(scene)];
  const top = scene.lanes.findIndex((lane) => lane.cpu === cpu) * each;
  box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + each - box.clientHeight));
}

/** Return the arrows with an end in view, or null if they would hide the lanes.
 * @param {Scene} scene @param {Stretch} view */
function arrowsIn({ trace, partner, arrowsByStart, arrowsByEnd }, view) {
  const found = new Set();
  for (const arrows of [arrowsByStart, arrowsByEnd]) {
    const at = (/** @type {number} */ n) =>
      trace.time[arrows === arrowsByEnd ? partner[arrows[n]] : arrows[n]];
    const first = firstPlace(arrows.length, (n) => at(n) >= view.from);
    const last = firstPlace(arrows.length, (n) => at(n) > view.to);
    if (last - first > MOST_ARROWS) return null;
    for (const arrow of arrows.slice(first, last)) found.add(arrow);
  }
  return [...found];
}

/** @param {CanvasRenderingContext2D} pen @param {number[]} ends @param {boolean} isIpi */
function paintArrow(pen, [x, y, toX, toY], isIpi) {
  const bend = y === toY ? 22 : 0;
  const [midX, midY] = [(x + toX) / 2, (y + toY) / 2 + bend];
  const angle = Math.atan2(toY - midY, toX - midX);
  pen.strokeStyle = pen.fillStyle = isIpi ? inks.slower : inks.ink;
  // Dashes cost by their number, and an end may lie far outside.
  pen.setLineDash(isIpi && toX - x < 1e4 ? [4, 3] : []);
  pen.beginPath();
  pen.moveTo(x, y);
  pen.quadraticCurveTo(midX, midY, toX, toY);
  pen.stroke();
  pen.beginPath();
  pen.moveTo(toX, toY);
  for (const turn of [angle - 0.4, angle + 0.4]) {
    pen.lineTo(toX - 8 * Math.cos(turn), toY - 8 * Math.sin(turn));
  }
  pen.fill();
}

/** @param {Scene} scene @param {Stretch} view @param {number} chosen An event, or -1. */
export function paintLanes(scene, view, chosen) {
  const { trace, partner, passes, activities } = scene;
  const [box, each] = [byId("lanes"), laneHeight(scene)];
  const whole = Math.max(1, scene.lanes.length) * each;
  const height = Math.min(whole, Math.max(200, Math.round(innerHeight * 0.6)));
  box.style.height = `${height}px`;
  byId("lanes-height").style.height = `${whole - height}px`;
  const [width, scrolled] = [box.clientWidth, box.scrollTop];
  const pen = cleared(canvas, width, height);
  const scale = (width - GUTTER) / (view.to - view.from);
  const xOf = (/** @type {number} */ time) => GUTTER + (time - view.from) * scale;
  const nameOf = (/** @type {number} */ event) => trace.kinds[trace.kind[event]][0];
  paintAxis(view, width, trace.summary.unit);

  /** @param {Track} track @param {number} y @param {number} tall
   * @param {(item: number) => string} colour
   * @param {(item: number) => string[]} [labels] The first that fits is taken. */
  const strip = ({ start, end, item }, y, tall, colour, labels, ink = "#000") => {
    let n = firstPlace(end.length, (k) => end[k] >= view.from);
    let used = "";
    for (let done = GUTTER; n < end.length && start[n] <= view.to && done < width; ) {
      const [left, wanted] = [Math.max(done, Math.floor(xOf(start[n]))), colour(item[n])];
      // A pixel in which anything ran is not idle.
      if (wanted === inks.tint && xOf(end[n]) < left + 1) {
        n++;
        continue;
      }
      done = Math.min(width, Math.max(left + 1, Math.floor(xOf(end[n]))));
      if (wanted !== used) pen.fillStyle = used = wanted;
      pen.fillRect(left, y, done - left - Number(done - left > 3), tall);
      const text = labels && done - left > 30 && labelWithin(labels(item[n]), done - left - 6);
      if (text) {
        pen.fillStyle = used = ink;
        pen.fillText(text, left + 3, y + tall / 2 + 1);
      }
      const next = view.from + (done - GUTTER) / scale;
      if (++n < end.length && end[n] < next) n = firstPlace(end.length, (k) => end[k] >= next, n);
    }
  };
  /** @param {number} item */
  const taskColour = (item) => {
    const task = runnerOf(trace, item);
    return task ? hueOf(task) + (passes[item < 0 ? ~item : item] ? "" : "77") : inks.tint;
  };
  /** @param {number} item */
  const taskLabel = (item) => [runnerOf(trace, item) ? taskName(trace, runnerOf(trace, item)) : ""];
  const sampleLabel = (/** @type {number} */ n) =>
    ["sample ", ""].map((word) => word + trace.argument[n]);
  const activityName = (/** @type {number} */ n) => activities.names[activities.name[n]];
  const tops = new Map(scene.lanes.map((lane, n) => [lane.cpu, n * each - scrolled]));
  for (const lane of scene.lanes) {
    const top = tops.get(lane.cpu) ?? 0;
    if (top + each < 0 || top > height) continue;
    /** @param {keyof STRIPS} name @returns {[number, number]} */
    const place = (name) => [top + STRIPS[name][0], STRIPS[name][1]];
    pen.fillStyle = inks.rule;
    pen.fillRect(0, top, width, 1);
    pen.fillStyle = inks.ink;
    pen.fillText(`CPU ${lane.cpu}`, 6, top + 31, GUTTER - 8);
    strip(lane.tasks, ...place("tasks"), taskColour, taskLabel);
    strip(lane.events, ...place("events"), () => inks.quiet);
    for (const row of lane.samples) {
      strip(row, ...place("samples"), () => inks.faster, sampleLabel, inks.paper);
    }
    for (const row of lane.interrupts) {
      const label = (/** @type {number} */ n) => [detailOf(trace, n) || nameOf(n).slice(0, -6)];
      strip(row, ...place("interrupts"), () => inks.slower, label, inks.paper);
    }
    lane.activities.forEach((row, n) => {
      strip(
        row,
        top + LANE - 1 + n * ROW,
        ROW - 2,
        (k) => hueOf(activityName(k)),
        (k) => [activityName(k)],
      );
    });
  }
  pen.globalAlpha = 0.7;
  strip(scene.gaps, 0, height, () => inks.paper);
  pen.globalAlpha = 1;
  if (scene.gaps.item.length) {
    const tile = document.createElement("canvas");
    const hatch = /** @type {CanvasRenderingContext2D} */ (
      Object.assign(tile, { width: 6, height: 6 }).getContext("2d")
    );
    hatch.fillStyle = inks.quiet;
    for (let n = 0; n < 6; n++) hatch.fillRect(n, 5 - n, 1, 1);
    const pattern = /** @type {any} */ (pen.createPattern(tile, "repeat"));
    strip(scene.gaps, 0, height, () => pattern);
  }

  pen.save();
  pen.beginPath();
  pen.rect(GUTTER, 0, width, height);
  pen.clip();
  const arrows = arrowsIn(scene, view);
  let ipis = 0;
  for (const arrow of arrows ?? []) {
    const isIpi = nameOf(arrow) === "ipi.SEND";
    const ends = [arrow, partner[arrow]].flatMap((n) => [
      Math.max(-1e6, Math.min(1e6, xOf(trace.time[n]))),
      (tops.get(trace.cpu[n]) ?? 0) + (isIpi ? 48 : 39),
    ]);
    paintArrow(pen, ends, isIpi);
    ipis += Number(isIpi);
  }
  if (chosen >= 0) {
    const x = Math.floor(xOf(trace.time[chosen]));
    pen.fillStyle = inks.link;
    pen.fillRect(x, 0, 1, height);
    pen.fillRect(x - 3, (tops.get(trace.cpu[chosen]) ?? -99) + STRIPS.events[0], 7, 7);
  }
  pen.restore();
  const counted = arrows
    ? `Wake-ups in view: ${arrows.length - ipis}. IPIs: ${ipis}.`
    : "Zoom in for arrows.";
  setText("arrows", counted);
}
