// The data that report/html.py packs into the page.

type Verdict = "slower" | "faster" | "unchanged" | "inconclusive" | "missing";
type Interval = [number, number] | null;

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
  modelled: { base_cycles: number; new_cycles: number; change: number; decides: boolean } | null;
  typical: { base_value: number; new_value: number; change: number } | null;
  waited: { base_value: number; new_value: number; change: number; verdict: Verdict } | null;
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

interface Row {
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
