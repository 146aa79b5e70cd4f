// Call trees for the page. Which functions a kernel has inlined is decided by calltree.py.

/** @template K @param {Map<K, number>} counts @param {K} key @param {number} amount */
function increase(counts, key, amount) {
  counts.set(key, (counts.get(key) ?? 0) + amount);
}

/** A function on one call path. `own`, `parts` and `events` leave out its callees. */
export class Call {
  own = 0;
  /** How `own` divides among the parts of the model. @type {Map<string, number>} */
  parts = new Map();
  /** @type {Map<string, number>} */
  events = new Map();
  /** @type {Map<number, Call>} */
  callees = new Map();

  /** @param {number} id @param {Call | null} caller */
  constructor(id = -1, caller = null) {
    this.id = id;
    this.caller = caller;
  }

  /** @param {number} id */
  callee(id) {
    const found = this.callees.get(id) ?? new Call(id, this);
    this.callees.set(id, found);
    return found;
  }

  /** @param {string} part @param {number} amount */
  take(part, amount) {
    this.own += amount;
    increase(this.parts, part, amount);
  }

  /** @param {Call[]} found @returns {Call[]} All beneath this one, callers first. */
  beneath(found = []) {
    for (const callee of this.callees.values()) {
      found.push(callee);
      callee.beneath(found);
    }
    return found;
  }

  byFunction() {
    /** @type {Map<number, number>} */
    const totals = new Map();
    for (const call of this.beneath()) increase(totals, call.id, call.own);
    return totals;
  }
}

/** @param {Tree} tree @param {Folds} folds
 * @param {number} weight What an instruction amounts to. */
export function callsOf(tree, folds = {}, weight = 1) {
  const root = new Call();
  // For each node: where its callees hang, and where its own figures go.
  const [above, calls] = [[root], [root]];
  for (let place = 1; place < tree.parents.length; place++) {
    const parent = above[tree.parents[place]];
    const moved = folds[place]?.[1] ?? 0;
    const whole = place in folds && moved === tree.instructions[place];
    calls.push(whole ? parent : parent.callee(tree.functions[place]));
    above.push(place in folds ? parent : calls[place]);
    parent.take("work", moved * weight);
    calls[place].take("work", (tree.instructions[place] - moved) * weight);
  }
  for (const [part, amounts] of Object.entries(tree.times ?? {})) {
    for (const [place, ns] of amounts.entries()) calls[place].take(part, ns);
  }
  for (const [place, events] of tree.events ?? []) {
    for (const [name, count] of Object.entries(events)) increase(calls[place].events, name, count);
  }
  return root;
}

/** Return the functions that are counted with this one, each with its amount per operation.
 * @param {Tree} tree @param {Folds} folds @param {number} host */
function inlinedInto(tree, folds, host) {
  /** @type {Map<number, number>} */
  const amounts = new Map();
  for (const [place, [up, moved]] of Object.entries(folds)) {
    if (!moved || tree.functions[up] !== host) continue;
    increase(amounts, tree.functions[Number(place)], moved / tree.operations);
  }
  return [...amounts];
}

/** @param {Call[]} roots @param {Functions} functions */
export function eventChanges(roots, functions) {
  /** @type {Map<string, { name: string, counts: number[], sites: Map<string, number> }>} */
  const events = new Map();
  roots.forEach((root, side) => {
    for (const call of root.beneath()) {
      for (const [name, count] of call.events) {
        const event = events.get(name) ?? { name, counts: [0, 0], sites: new Map() };
        const site = (name.endsWith("_thunk") && call.caller?.caller && call.caller) || call;
        event.counts[side] += count;
        increase(event.sites, functions[site.id][0], side ? count : -count);
        events.set(name, event);
      }
    }
  });
  return [...events.values()];
}

/** Return each function's instructions on two sides.
 * @param {Tree[]} trees @param {Folds[]} folds @param {Call[]} roots @returns {FunctionRow[]} */
export function countedRows(trees, folds, roots) {
  const asRun = trees.map((tree) => callsOf(tree).byFunction());
  const totals = roots.map((root) => root.byFunction());
  return [...new Set(totals.flatMap((own) => [...own.keys()]))].map((id) => {
    const [old, recent] = trees.map(
      (tree, side) => tree.ranges?.[id] ?? Array(2).fill(asRun[side].get(id) ?? 0),
    );
    const inlined = trees.flatMap((tree, side) => inlinedInto(tree, folds[side], id));
    inlined.sort((a, b) => b[1] - a[1]);
    const varies = !(old[1] < recent[0] || recent[1] < old[0] || inlined.length);
    return { id, amounts: totals.map((own) => own.get(id) ?? 0), varies, inlined };
  });
}

/** Return each function's modelled time on two sides. A thunk's is its caller's.
 * @param {Call[]} roots @param {Functions} functions @returns {FunctionRow[]} */
export function modelledRows(roots, functions) {
  /** @type {Map<number, { amounts: number[], parts: Map<string, number> }>} */
  const rows = new Map();
  roots.forEach((root, side) => {
    for (const call of root.beneath()) {
      let owner = call;
      while (owner.caller && functions[owner.id][1]) owner = owner.caller;
      const { id } = owner.caller ? owner : call;
      const row = rows.get(id) ?? { amounts: [0, 0], parts: new Map() };
      row.amounts[side] += call.own;
      for (const [part, ns] of call.parts) increase(row.parts, part, side ? ns : -ns);
      rows.set(id, row);
    }
  });
  return [...rows].map(([id, { amounts, parts }]) => {
    const [part] = [...parts].reduce((a, b) => (Math.abs(b[1]) > Math.abs(a[1]) ? b : a), ["", 0]);
    return { id, amounts, part, varies: false, inlined: [] };
  });
}
