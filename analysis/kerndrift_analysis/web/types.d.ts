// The data that report/html.py packs into the page.

type Verdict = "slower" | "faster" | "unchanged" | "inconclusive" | "missing";
type Interval = [number, number] | null;

interface Aside {
  base_value: number;
  new_value: number;
  verdict: Verdict;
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
  modelled: { base_ns: number; new_ns: number; change: number; model: string } | null;
  instructions: Aside | null;
  typical: { base_value: number; new_value: number; change: number } | null;
  waited: Aside | null;
  transfers: Aside | null;
  ipis: Aside | null;
  tails: { statistic: string; base_value: number; new_value: number; change: number }[];
  exercised: string[] | null;
}

interface Column {
  base: number | null;
  cells: Cell[];
  looks: [text: string, shade: string, description?: string][];
}

interface View {
  columns: Column[];
  units: string;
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
  weights: Record<string, number>;
  notes: string[];
}

type Folds = Record<number, [caller: number, moved: number]>;

interface Tree {
  parents: number[];
  functions: number[];
  instructions: number[];
  events: [number, Record<string, number>][];
  ranges: Record<number, [number, number]>;
}

interface Measured {
  figures: Record<string, { unit: string; values: number[] }>;
  curves: number[][];
  curve_unit: string;
  counters: Record<string, number>;
  operations: number;
  tree: Tree | null;
}

type Functions = [name: string, inKernel: boolean][];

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
  folds: Record<string, Folds[]>;
  only_in: Record<string, number[][]>;
  sides: Measured[];
}

interface Settings {
  options: { known: boolean[]; values: Record<string, (string | null)[]> };
  words: { name: string; flags: string }[];
  commands: Record<string, { title: string; before: string; after: string; boots: boolean }[]>;
}

interface Trend {
  series: string;
  benchmark: string;
  unit: string;
  lines: { nights: number[]; head: number[]; reference: (number | null)[] }[];
  findings: { kind: string; night: string; change: number; verdict: Verdict; reason: string }[];
}
