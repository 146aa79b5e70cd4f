// The data that report/html.py packs into the page.

type Verdict = "slower" | "faster" | "unchanged" | "inconclusive" | "missing";
type Interval = [number, number] | null;

interface Aside {
  base_value: number;
  new_value: number;
  change: number;
  verdict: Verdict;
}

interface Shift {
  base_value: number;
  new_value: number;
  change: number;
}

interface Cell {
  metric: string | null;
  unit: string | null;
  base_value: number;
  new_value: number;
  change: number | null;
  interval: Interval;
  verdict: Verdict;
  reason: string;
  status: string;
  boots: [number, number];
  modelled: {
    base_ns: number;
    new_ns: number;
    change: number;
    model: string;
    decides: boolean;
  } | null;
  before_sharing: Verdict | null;
  machine_change: number | null;
  instructions: Aside | null;
  typical: Shift | null;
  waited: Aside | null;
  transfers: Aside | null;
  ipis: Aside | null;
  tails: (Shift & { statistic: string })[];
  exercised: string[] | null;
}

interface Column {
  base: number | null;
  unit: string;
  cells: Cell[];
  looks: [text: string, shade: string, note: string, description: string][];
}

interface Side {
  label: string;
  short: string;
  release: string;
  compiler: string;
  machine: string;
  counted: boolean;
  parameters: string[] | null;
  knobs: Record<string, string>;
}

interface Bar {
  benchmark: string;
  kernel: string;
  unit: string | null;
  values: [number | null, number | null];
  cell: [number, number] | null;
  change: number | null;
  interval: Interval;
  modelled: number | null;
  verdict: Verdict;
  reason: string;
}

interface Panel {
  title: string;
  meaning: string;
  unit: string;
  bars: Bar[];
  absence: string;
}

interface Operation {
  name: string;
  unit: string;
  metric: string;
  parameter: string;
  by_size: boolean;
  curves: { side: number; points: [parameter: number, value: number, row: number][] }[];
}

interface Sheet {
  key: string;
  title: string;
  machines: string;
  benchmarks: string[];
  sides: Side[];
  series: number[];
  views: { baseline: string; metric: string }[];
  metrics: Record<string, { title: string; meanings: Record<string, string> }>;
  allBaselines: boolean;
  timelines: { title: string; states: string[]; costs_when: string; evidence: string[] }[];
  operations: Operation[];
  panels: Panel[];
}

interface Contents {
  sheets: Sheet[];
  machines: Sheet[];
  disagreements: [column: number, row: number][];
  histories: string[];
  legend: [shade: string, text: string][];
  model: Record<string, { part: string; words: string; ns: number }>;
  notes: string[];
}

type Folds = Record<number, [caller: number, moved: number]>;

interface Tree {
  parents: number[];
  functions: number[];
  instructions: number[];
  operations: number;
  events?: [number, Record<string, number>][];
  ranges?: Record<number, [number, number]>;
  times?: Record<string, number[]>;
}

interface Measured {
  figures: Record<string, { unit: string; values: number[] }>;
  curves: number[][];
  curve_unit: string;
  counters: Record<string, number>;
  counts: Record<string, number>;
  trees: { instructions?: Tree; modelled?: Tree };
}

type Functions = [name: string, isThunk: boolean][];

interface Line {
  sharing: "true" | "false";
  base: number;
  new: number;
  what: string;
  written: string[];
  used: string[];
  writers: string[];
  readers: string[];
}

interface Row {
  lines: Record<string, Line[]>;
  functions: Functions;
  folds: Record<string, Record<string, Folds[]>>;
  only_in: Record<string, number[][]>;
  sides: Measured[];
}

interface Settings {
  options: { known: boolean[]; values: Record<string, (string | null)[]> };
  words: { name: string; flags: string }[];
  summaries: string[];
  commands: Record<string, { verb: Verb; before: string; after: string }[]>;
  metricFlags: Record<Verb, Record<string, string | undefined>>;
}

type Verb = "bisect" | "run" | "explain";

interface Trend {
  series: string;
  benchmark: string;
  unit: string;
  lines: { nights: number[]; head: number[]; reference: (number | null)[] }[];
  findings: { kind: string; night: string; verdict: Verdict }[];
  marks: string[];
}

// What the page makes of it.

interface Opened {
  sheet: Sheet;
  judged: Column;
  metric: string;
  row: number;
  /** The base, if there is one, and then the cell's own side. */
  places: number[];
  data: Row;
  settings: Settings;
  model: Contents["model"];
  /** Its baseline or its metric is not that of the map behind it. */
  apart: boolean;
}

type Part = import("./dom.js").Child[];

interface FunctionRow {
  id: number;
  /** On each side. */
  amounts: number[];
  varies: boolean;
  /** Functions, each with how much of it is counted with this one. */
  inlined: [number, number][];
  /** Of modelled time, the part that changed most. */
  part?: string;
}
