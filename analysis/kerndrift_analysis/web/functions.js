// Where a cell's change lies, in the cell's own unit: by part of the model, function and event.
import { callsOf, countedRows, eventChanges, modelledRows } from "./calltree.js";
import { html, listing, quiet, subheading } from "./dom.js";
import { figure, fromTo, rounded, signed } from "./figures.js";
import { flameGraph } from "./flame.js";

const MOST_FUNCTIONS = 15;
// As a share of the largest change of a term.
const WORTH_A_ROW = 0.02;

/** @param {number[]} amounts */
function gain([before, after]) {
  return after - before;
}

/** Return a row's change, base and new. @param {number[]} amounts @param {number} digits */
function changeCells(amounts, digits) {
  return [
    signed(rounded(gain(amounts), digits)),
    ...amounts.map((n) => figure(rounded(n, digits))),
  ];
}

/** Return the sides' trees in one metric, if all have one, with what a tree's figure amounts to.
 * @param {Opened} opened @param {"instructions" | "modelled"} metric */
function treesIn({ data, places, model }, metric) {
  const trees = places.flatMap((place) => data.sides[place].trees[metric] ?? []);
  if (trees.length < places.length) return null;
  const isModelled = metric === "modelled";
  const folds = data.folds[places.join("-")]?.[metric] ?? [{}, {}];
  const weight = isModelled ? model.instruction.ns : 1;
  return {
    trees,
    folds,
    isModelled,
    roots: trees.map((tree, side) => callsOf(tree, folds[side], weight)),
    unit: isModelled ? "modelled ns" : "instructions",
    digits: isModelled ? 1 : 2,
    operations: trees.map((tree) => tree.operations),
  };
}

/** @typedef {NonNullable<ReturnType<typeof treesIn>>} Profiled */

/** Return the cell's own figures in the unit of these trees, if it has them.
 * @param {Cell} cell @param {Profiled} profiled */
function totalsOf(cell, { isModelled }) {
  if (isModelled) return cell.modelled && [cell.modelled.base_ns, cell.modelled.new_ns];
  const own = cell.metric === "instructions" && cell.change !== null ? cell : cell.instructions;
  return own && [own.base_value, own.new_value];
}

/** @param {Opened} opened @param {Profiled} profiled */
function functionListing({ data, places, judged, row }, profiled) {
  const { trees, folds, roots, digits, operations, isModelled } = profiled;
  /** @param {number} id */
  const label = (id) => {
    const side = (data.only_in[places.join("-")] ?? []).findIndex((own) => own.includes(id));
    return data.functions[id][0] + (side < 0 ? "" : ` (only in ${side ? "new" : "base"})`);
  };
  const rows = isModelled ? modelledRows(roots, data.functions) : countedRows(trees, folds, roots);
  for (const one of rows) one.amounts = one.amounts.map((n, side) => n / operations[side]);
  rows.sort(
    (a, b) => Math.abs(gain(b.amounts)) - Math.abs(gain(a.amounts)) || b.amounts[1] - a.amounts[1],
  );
  const changed = rows.filter((one) => Math.abs(gain(one.amounts)) > 1e-9);
  const top = changed.filter((one) => !one.varies).slice(0, MOST_FUNCTIONS);
  // A function that is partly counted with its caller would look too small without that caller.
  const hosts = rows.filter((one) => top.some(({ id }) => one.inlined.some(([own]) => own === id)));
  const listed = new Set([...top, ...hosts]);
  const lines = [...listed].map(({ id, amounts, inlined, part }) => {
    const shares = inlined.map(([own, n]) => `${figure(rounded(n, digits))} of ${label(own)}`);
    const moves = shares.length > 0 && ` with ${shares.slice(0, 3).join("; ")}`;
    const note = moves || (part && part !== "work" && ` (${part})`);
    const name = [html("code", {}, label(id)), note && html("span", { class: "quiet" }, note)];
    return [...changeCells(amounts, digits), html("span", {}, name)];
  });
  /** @param {FunctionRow[]} some */
  const sums = (some) => [0, 1].map((side) => some.reduce((n, one) => n + one.amounts[side], 0));
  for (const varies of [false, true]) {
    const rest = changed.filter((one) => one.varies === varies && !listed.has(one));
    const others = rest.length > 1 ? "others" : "other";
    const what = `in ${figure(rest.length)} ${varies ? "that differ between seeds as much" : others}`;
    if (rest.length) lines.push([signed(rounded(gain(sums(rest)), digits)), "", "", what]);
  }
  const totals = totalsOf(judged.cells[row], profiled) ?? sums(rows);
  const left = rounded(gain(totals) - gain(sums(rows)), digits);
  if (left) lines.push([signed(left), "", "", "in no function: too rare for the call trees"]);
  if (!lines.length) return quiet("No function differs.");
  const total = [...changeCells(totals, digits), "in all"];
  return listing(["Change", "Base", "New", "Function"], lines, [0, 1, 2], total);
}

/** @param {Opened} opened */
function partListing({ data, places, model }) {
  const sides = places.map((place) => data.sides[place].counts);
  const terms = Object.entries(model).map(([name, term]) => {
    const counts = sides.map((own) => own[name] ?? 0);
    return { ...term, counts, amounts: counts.map((count) => count * term.ns) };
  });
  const size = (/** @type {{ amounts: number[] }} */ term) => Math.abs(gain(term.amounts));
  const least = WORTH_A_ROW * Math.max(...terms.map(size));
  /** @param {typeof terms} some */
  const sums = (some) => [0, 1].map((side) => some.reduce((n, one) => n + one.amounts[side], 0));
  const lines = [...new Set(terms.map((term) => term.part))].flatMap((part) => {
    const own = terms.filter((term) => term.part === part).sort((a, b) => size(b) - size(a));
    const named = own
      .filter((term) => size(term) > least)
      .map(({ words, counts }) =>
        html("div", { class: "quiet" }, `${words}: ${fromTo(...counts)}`),
      );
    const cells = [...changeCells(sums(own), 1), html("div", {}, part, named)];
    return sums(own).some((ns) => rounded(ns, 1)) ? [cells] : [];
  });
  const total = [...changeCells(sums(terms), 1), "in all"];
  return listing(["Change", "Base", "New", "Part"], lines, [0, 1, 2], total);
}

/** @param {Opened} opened @param {Profiled} profiled */
function eventListing({ data, model }, { roots, operations }) {
  /** @param {number} count @param {number} side */
  const each = (count, side = 1) => count / operations[side];
  const events = eventChanges(roots, data.functions).map(({ name, counts, sites }) => {
    const own = counts.map(each);
    return { name, counts: own, sites, ns: gain(own) * (model[name]?.ns ?? 0) };
  });
  const lines = events
    .filter(({ counts }) => gain(counts))
    .sort((a, b) => Math.abs(b.ns) - Math.abs(a.ns))
    .map(({ name, counts, sites, ns }) => {
      const most = [...sites].filter(([, change]) => change);
      most.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
      const where = most
        .slice(0, 3)
        .map(([site, n]) => html("div", {}, `${signed(each(n))} in `, html("code", {}, site)));
      return [name, ...counts.map(figure), signed(rounded(ns, 1)), html("div", {}, where)];
    });
  if (!lines.length) return quiet("No costly event differs.");
  return listing(["Event", "Base", "New", "Modelled ns", "Where"], lines, [1, 2, 3]);
}

/** @param {Opened} opened @param {Profiled} profiled @returns {Part} */
function tablesIn(opened, profiled) {
  const { unit, isModelled } = profiled;
  const functions = [
    subheading(`Functions, in ${unit}`),
    quiet("Per operation, leaving out callees."),
    html("div", { id: isModelled ? "times" : "functions" }, functionListing(opened, profiled)),
  ];
  if (isModelled) {
    const parts = html("div", { id: "parts" }, partListing(opened));
    const which = quiet("The counts are those of the seed whose modelled time is the middle one.");
    return [subheading("What the model weighs, in modelled ns"), which, parts, ...functions];
  }
  const events = html("div", { id: "events" }, eventListing(opened, profiled));
  return [...functions, subheading("Costly events, per operation"), events];
}

/** @param {Opened} opened @returns {Part} */
function counterPart({ data, places }) {
  const sides = places.map((place) => data.sides[place].counters);
  const rows = Object.keys(sides[0])
    .filter((name) => sides.every((side) => name in side))
    .map((name) => [name, fromTo(...sides.map((side) => side[name]))]);
  return rows.length ? [subheading("Counters"), listing(["Counter", "Per operation"], rows)] : [];
}

/** @param {Opened} opened @returns {Part} */
export function functionPart(opened) {
  const { data, places, judged, row, metric } = opened;
  const [counted, cell] = [treesIn(opened, "instructions"), judged.cells[row]];
  if (!counted) {
    const why = "These results hold no call trees, which only target count records.";
    const measured = places.every((place) => data.sides[place].figures.primary);
    return [...counterPart(opened), ...(measured ? [subheading("Functions"), quiet(why)] : [])];
  }
  const modelled = (!cell || cell.modelled) && treesIn(opened, "modelled");
  const unit = cell ? cell.unit : data.sides[places[0]].figures[metric]?.unit;
  const leads = modelled && (unit === modelled.unit || cell?.modelled?.decides);
  const [first, second] = leads ? [modelled, counted] : [counted, modelled];
  const graph = flameGraph(first, data.functions);
  if (!cell) return [subheading(`Flame graph, in ${first.unit}`), graph];
  const other = "Call trees do not have this cell's metric, so these totals differ from its own.";
  return [
    !["instructions", "modelled"].includes(cell.metric ?? "") && quiet(other),
    ...tablesIn(opened, first),
    second &&
      html(
        "details",
        {},
        html("summary", {}, `The same in ${second.unit}`),
        tablesIn(opened, second),
      ),
    subheading(`Differential flame graph, in ${first.unit}`),
    quiet("Orange grew and blue shrank. The width is that of the larger side."),
    graph,
  ];
}
