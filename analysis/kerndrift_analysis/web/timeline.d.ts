// What trace/timeline.py packs into the page, and what the page makes of it.

interface SlowSample {
  number: number;
  cpu: number;
  start: number;
  duration: number;
}

interface TraceFacts {
  summary: {
    title: string;
    unit: string;
    duration: number;
    events: number;
    lost: number;
    samples: number;
    median: number;
    slowest: SlowSample[];
    notes: string[];
  };
  about: string;
  /** For each of the slowest samples, what it consists of. */
  why: string[][];
  count: number;
  cpus: number;
  ticks: number;
  kinds: [name: string, description: string][];
  tasks: number[];
  names: Record<string, Record<number, string> | undefined>;
  held: string;
  version?: string;
  ended?: boolean;
  /** How many events are held back until the kernel's of their time arrive. */
  waiting?: number;
}

/** In order of time. `kind` and `task` are places in `kinds` and `tasks`. */
interface TraceEvents extends TraceFacts {
  time: Float64Array;
  argument: Uint32Array;
  kind: Uint32Array;
  task: Uint32Array;
  cpu: Uint16Array;
}

/** Stretches in order that never overlap, each with a number that says what it is. */
interface Track {
  start: number[];
  end: number[];
  item: number[];
}

/** `item` is the opening event, except in `activities`, where it is a place in `Activities`. */
interface Lane {
  cpu: number;
  events: Track;
  tasks: Track;
  samples: Track[];
  interrupts: Track[];
  activities: Track[];
}

interface Links {
  /** For an event that opens a sample, an interrupt or an arrow, the one that closes it, or -1. */
  partner: Int32Array;
  gaps: Track;
}

interface Activities {
  names: string[];
  name: number[];
  from: number[];
  to: number[];
}

interface Scripted {
  kept: Uint8Array;
  activities: Activities;
}

/** What the filters leave. */
interface Scene extends Links {
  trace: TraceEvents;
  passes: Uint8Array;
  listed: Uint32Array;
  lanes: Lane[];
  arrowsByStart: number[];
  arrowsByEnd: number[];
  activities: Activities;
}

/** What the list is to scroll to. */
type Seek = "view" | "chosen" | "end" | null;

interface Stretch {
  from: number;
  to: number;
}
