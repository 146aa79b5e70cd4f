// Call trees for the page. Which functions a kernel has inlined is decided by calltree.py.

/** @template K @param {Map<K, number>} counts @param {K} key @param {number} amount */
function increase(counts, key, amount) {
  counts.set(key, (counts.get(key) ?? 0) + amount);
}

/** A function on one call path. `own` and `events` leave out its callees. */
export class Call {
  own = 0;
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

  /** @param {number} instructions @param {Iterable<[string, number]>} events */
  take(instructions, events) {
    this.own += instructions;
    for (const [name, count] of events) increase(this.events, name, count);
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

/** @param {Tree} tree @param {Folds} folds */
export function callsOf(tree, folds = {}) {
  const root = new Call();
  // For each node: where its callees hang, and where its own figures go.
  const [above, calls] = [[root], [root]];
  for (let place = 1; place < tree.parents.length; place++) {
    const parent = above[tree.parents[place]];
    const moved = folds[place]?.[1] ?? 0;
    const whole = place in folds && moved === tree.instructions[place];
    calls.push(whole ? parent : parent.callee(tree.functions[place]));
    above.push(place in folds ? parent : calls[place]);
    parent.take(moved, []);
    calls[place].take(tree.instructions[place] - moved, []);
  }
  for (const [place, events] of tree.events) calls[place].take(0, Object.entries(events));
  return root;
}

/** @param {Tree} tree @param {Folds} folds @param {number} host */
function inlinedInto(tree, folds, host) {
  const own = Object.entries(folds).filter(
    ([, [up, moved]]) => moved && tree.functions[up] === host,
  );
  return [...new Set(own.map(([place]) => tree.functions[Number(place)]))];
}

/** @param {Call[]} roots @param {Functions} functions */
function eventChanges(roots, functions) {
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

/** @param {Tree} base @param {Tree} fresh @param {Row} data @param {string} pair */
export function difference(base, fresh, data, pair) {
  const [functions, folds] = [data.functions, data.folds[pair] ?? [{}, {}]];
  /** @param {number} id */
  const label = (id) => {
    const side = (data.only_in[pair] ?? []).findIndex((own) => own.includes(id));
    return functions[id][0] + (side < 0 ? "" : ` (only in ${side ? "new" : "base"})`);
  };
  const trees = [callsOf(base), callsOf(fresh)];
  const roots = [callsOf(base, folds[0]), callsOf(fresh, folds[1])];
  const [asRun, totals] = [trees, roots].map((both) => both.map((tree) => tree.byFunction()));
  const rows = [...new Set([...totals[0].keys(), ...totals[1].keys()])].map((id) => {
    const [before, after] = totals.map((total) => total.get(id) ?? 0);
    const [old, recent] = [base, fresh].map(
      (tree, side) => tree.ranges[id] ?? Array(2).fill(asRun[side].get(id) ?? 0),
    );
    const inlined = [base, fresh].flatMap((tree, n) => inlinedInto(tree, folds[n], id).map(label));
    const varies = !(old[1] < recent[0] || recent[1] < old[0] || inlined.length);
    return { name: label(id), before, after, delta: after - before, varies, inlined };
  });
  rows.sort((a, b) => Math.abs(b.delta) - Math.abs(a.delta) || b.after - a.after);
  return { roots, rows: rows.filter((row) => row.delta), events: eventChanges(roots, functions) };
}
