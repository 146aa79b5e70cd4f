// A trace's events as columns, the words for them, and which belong together.
import { exact, figure, rounded } from "./figures.js";

export const ROLE = {
  other: 0,
  turn: 1,
  wake: 2,
  send: 3,
  enter: 4,
  exit: 5,
  start: 6,
  stop: 7,
  gap: 8,
};

/** @param {ArrayBuffer} buffer @returns {TraceEvents} */
export function decoded(buffer) {
  const size = new DataView(buffer).getUint32(0, true);
  /** @type {TraceFacts} */
  const facts = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, size)));
  const { count, ticks } = facts;
  const at = (/** @type {number} */ bytes) => 8 + size + bytes * count;
  const time = new Float64Array(buffer, at(0), count);
  for (let n = 0, sum = 0; n < count; n++) {
    sum += time[n];
    time[n] = sum / ticks;
  }
  const [argument, kind, task] = [8, 12, 16].map((n) => new Uint32Array(buffer, at(n), count));
  return { ...facts, time, argument, kind, task, cpu: new Uint16Array(buffer, at(20), count) };
}

/** Return the first place up to `count` at which `reached` holds. It must hold from there on.
 * @param {number} count @param {(place: number) => boolean} reached */
export function firstPlace(count, reached, low = 0) {
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (reached(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** @param {TraceFacts} trace @param {number} task */
export function taskName(trace, task) {
  if (task <= 0) return task ? "unknown" : "idle";
  return `${trace.names.task?.[task] ?? "task"} (${task})`;
}

/** Return what an event's argument stands for. A script's worker has this and `taskName` too.
 * @param {TraceEvents} trace @param {number} event */
export function detailOf(trace, event) {
  const argument = trace.argument[event];
  switch (trace.kinds[trace.kind[event]][0]) {
    case "sched.SWITCH":
    case "sched.PREEMPT":
    case "sched.WAKE":
    case "sched.FORK":
      return taskName(trace, argument);
    case "ipi.SEND":
      return `to CPU ${argument}`;
    case "syscall.ENTER":
      return trace.names.syscall?.[argument] ?? "";
    case "syscall.EXIT":
      return argument >= 2 ** 32 - 4095 ? `error ${2 ** 32 - argument}` : "";
    case "irq.DEVICE_ENTER":
    case "irq.DEVICE_EXIT":
      return trace.names.irq?.[argument] ?? "";
    case "irq.SOFT_ENTER":
    case "irq.SOFT_EXIT":
      return trace.names.softirq?.[argument] ?? "";
    default:
      return "";
  }
}

/** A count stays a count. @param {number} value @param {string} unit */
export function lengthText(value, unit) {
  if (unit !== "ns") return `${figure(rounded(value, 0))} ${unit}`;
  const power = [3, 2, 1].find((n) => value >= 1000 ** n) ?? 0;
  const scaled = value / 1000 ** power;
  const digits = power ? Number(scaled < 100) + Number(scaled < 10) : 0;
  return `${exact(rounded(scaled, digits))} ${["ns", "µs", "ms", "s"][power]}`;
}

/** Return each kind's `ROLE`. @param {TraceFacts} trace */
export function rolesOf(trace) {
  /** @type {[RegExp, number][]} */
  const patterns = [
    [/^sched\.(SWITCH|PREEMPT)$/, ROLE.turn],
    [/^trace\.(LOST|RESUMED)$/, ROLE.gap],
    [/^sched\.WAKE$/, ROLE.wake],
    [/^ipi\.SEND$/, ROLE.send],
    [/^(irq|ipi)\.\w+_ENTER$/, ROLE.enter],
    [/^(irq|ipi)\.\w+_EXIT$/, ROLE.exit],
    [/^harness\.SAMPLE_START$/, ROLE.start],
    [/^harness\.SAMPLE_STOP$/, ROLE.stop],
  ];
  return trace.kinds.map(([name]) => patterns.find(([one]) => one.test(name))?.[1] ?? ROLE.other);
}

/** No arrow or interrupt reaches across a gap, since its true end may be among what was lost.
 * @param {TraceEvents} trace @returns {Links} */
export function linked(trace) {
  const { count, time, kind, argument, cpu } = trace;
  const [roles, partner] = [rolesOf(trace), new Int32Array(count).fill(-1)];
  const names = trace.kinds.map(([name]) => name);
  const [lost, resumed, preempt] = ["trace.LOST", "trace.RESUMED", "sched.PREEMPT"].map((name) =>
    names.indexOf(name),
  );
  // The kernel reports the raising of an irq_work as an IPI too.
  const answers = names.map((name) => name.startsWith("ipi.") || name === "irq.WORK_ENTER");
  /** @type {Map<number, number>[]} */
  const [woken, begun] = [new Map(), new Map()];
  const perCpu = () => Array.from({ length: trace.cpus }, () => /** @type {number[]} */ ([]));
  const [sent, entered] = [perCpu(), perCpu()];
  /** @type {Track} */
  const gaps = { start: [], end: [], item: [] };
  /** @param {Map<number, number>} open @param {number} event */
  const close = (open, event) => {
    const opener = open.get(argument[event]);
    if (opener !== undefined) partner[opener] = event;
    open.delete(argument[event]);
  };
  for (let n = 0, losing = 0; n < count; n++) {
    const role = roles[kind[n]];
    if (kind[n] === lost) {
      woken.clear();
      for (const open of [...sent, ...entered]) open.length = 0;
      if (losing++) continue;
      gaps.start.push(time[n]);
      gaps.end.push(time[count - 1]);
      gaps.item.push(n);
    } else if (kind[n] === resumed) {
      // The page may hold only the end of a gap.
      if (!gaps.item.length) Object.assign(gaps, { start: [time[0]], item: [n] });
      losing = Math.max(0, losing - 1);
      if (!losing) gaps.end[gaps.item.length - 1] = time[n];
    } else if (role === ROLE.start) begun.set(argument[n], n);
    else if (role === ROLE.stop) close(begun, n);
    else if (losing) continue;
    else if (role === ROLE.wake) woken.set(argument[n], n);
    else if (role === ROLE.send) sent[argument[n]]?.push(n);
    else if (role === ROLE.turn) {
      // A task that was woken before it slept has had its wake-up.
      if (kind[n] === preempt) woken.delete(trace.tasks[trace.task[n]]);
      close(woken, n);
      entered[cpu[n]].length = 0;
    } else if (role === ROLE.enter) {
      entered[cpu[n]].push(n);
      if (answers[kind[n]]) for (const send of sent[cpu[n]].splice(0)) partner[send] = n;
    } else if (role === ROLE.exit) {
      const entry = entered[cpu[n]].pop();
      if (entry !== undefined) partner[entry] = n;
    }
  }
  return { partner, gaps };
}
