// What is at a point of the lanes, and an event in words.
import { byId } from "./dom.js";
import { detailOf, firstPlace, lengthText, taskName } from "./events.js";
import { figure } from "./figures.js";
import { GUTTER, LANE, laneHeight, ROW, STRIPS, timeAt } from "./lanes.js";
import { runnerOf } from "./tracks.js";

/** @param {Scene} scene @param {number} event */
export function eventInWords({ trace, partner, lanes }, event) {
  const [name, description] = trace.kinds[trace.kind[event]];
  const [time, cpu, end] = [trace.time[event], trace.cpu[event], partner[event]];
  const took = (/** @type {number} */ until) => lengthText(until - time, trace.summary.unit);
  const task = taskName(trace, trace.tasks[trace.task[event]]);
  const turns = lanes.find((lane) => lane.cpu === cpu)?.tasks;
  const turn = turns ? firstPlace(turns.item.length, (n) => turns.item[n] >= event) : -1;
  const lines = [
    `${name} ${detailOf(trace, event) || trace.argument[event]}`,
    description,
    `At ${figure(Math.round(time))} ${trace.summary.unit} on CPU ${cpu}, in ${task}`,
    turns?.item[turn] === event && `It then runs for ${took(turns.end[turn])}`,
    end >= 0 &&
      `${took(trace.time[end])} until ${trace.kinds[trace.kind[end]][0]} on CPU ${trace.cpu[end]}`,
  ];
  return lines.flatMap((line) => line || []);
}

/** Return the event that a point stands for, or -1, and what to say of it.
 * @param {Scene} scene @param {Stretch} view @param {number} x @param {number} y
 * @returns {[number, string[]]} */
export function foundAt(scene, view, x, y) {
  const { trace, activities } = scene;
  const [each, down] = [laneHeight(scene), y + byId("lanes").scrollTop];
  const [lane, within] = [scene.lanes[Math.floor(down / each)], down % each];
  if (!lane || x < GUTTER) return [-1, []];
  const [time, slack] = [timeAt(view, x), timeAt(view, x + 4) - timeAt(view, x)];
  /** @param {Track | undefined} track */
  const nearest = (track, reach = slack) => {
    if (!track) return -1;
    const next = firstPlace(track.end.length, (n) => track.end[n] >= time);
    const after = (track.start[next] ?? Infinity) - time;
    const before = time - (track.end[next - 1] ?? -Infinity);
    return Math.min(after, before) > reach ? -1 : next - Number(before < after);
  };
  /** @param {Track[]} rows */
  const itemIn = (rows) =>
    rows.map((row) => row.item[nearest(row)] ?? -1).reduce((a, b) => Math.max(a, b), -1);
  const took = (/** @type {number} */ value) => lengthText(value, trace.summary.unit);
  const gap = nearest(scene.gaps, 0) < 0 ? [] : ["Events were lost here."];
  if (within >= LANE) {
    const n = itemIn(lane.activities.slice(Math.floor((within - LANE) / ROW)).slice(0, 1));
    if (n < 0) return [-1, gap];
    const length = trace.time[activities.to[n]] - trace.time[activities.from[n]];
    return [activities.from[n], [activities.names[activities.name[n]], took(length), ...gap]];
  }
  let event = itemIn([lane.events]);
  if (within < STRIPS.tasks[0]) event = itemIn(lane.samples);
  else if (within < STRIPS.interrupts[0]) {
    const n = nearest(lane.tasks, 0);
    const { start, end, item } = lane.tasks;
    if (n >= 0) {
      const name = taskName(trace, runnerOf(trace, item[n]));
      return [
        event < 0 ? item[n] : event,
        [name, `On CPU ${lane.cpu} for ${took(end[n] - start[n])}`, ...gap],
      ];
    }
  } else if (within < STRIPS.events[0] && itemIn(lane.interrupts) >= 0) {
    event = itemIn(lane.interrupts);
  }
  return [event, [...(event < 0 ? [] : eventInWords(scene, event)), ...gap]];
}
