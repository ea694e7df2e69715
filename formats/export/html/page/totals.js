// Costs by function. A sample counts once, however often a function recurs in its stack.

import { addCost, hasSamples, noCost, sizeOver, zeroSums } from "./cost.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{id: number, style: number, self: Cost, total: Cost}} FunctionTotal
 *
 * A caller or a callee. `calls` has the size of the calls by the calling frame.
 * @typedef {FunctionTotal & {calls: Map<number, number>}} Neighbour
 */

class Tally {
  /** @param {Selection} selection */
  constructor({ profile, sums }) {
    this.stacks = profile.stacks;
    this.sums = sums;
    /** For each function, a row of zeros and then one with its cost. */
    this.totals = zeroSums(profile.functions.length * 2, sums.width);
    this.countedUpTo = new Int32Array(profile.functions.length);
    this.keys = new Int32Array(profile.functions.length);
  }

  /**
   * Adds the stacks through a point to a function. Points must come in order.
   * @param {number} key
   * @param {number} point
   */
  count(key, point) {
    const id = functionOfKey(key);
    if (point < this.countedUpTo[id]) return;
    const { values, width } = this.sums;
    const from = this.stacks.firstStack[point] * width;
    const to = this.stacks.endStack[point] * width;
    for (let field = 0; field < width; field++)
      this.totals.values[(2 * id + 1) * width + field] += values[to + field] - values[from + field];
    this.countedUpTo[id] = this.stacks.end[point];
    this.keys[id] = key;
  }

  /** @returns {FunctionTotal[]} */
  rows() {
    const rows = [];
    for (let id = 0; id < this.keys.length; id++) {
      if (!this.countedUpTo[id]) continue;
      const total = noCost();
      addCost(total, this.totals, 2 * id, 2 * id + 1);
      if (total.samples)
        rows.push({ id, style: styleOfKey(this.keys[id]) & Style.KIND, self: noCost(), total });
    }
    return rows;
  }
}

/** @param {Selection} selection */
export function functionTotals(selection) {
  const { pointCount, key, leaf, end, firstStack, endStack } = selection.profile.stacks;
  const tally = new Tally(selection);
  for (let point = 1; point < pointCount; point++) {
    if (hasSamples(selection.sums, firstStack[point], endStack[point])) tally.count(key[point], point);
    else point = end[point] - 1;
  }
  const rows = new Map(tally.rows().map((row) => [row.id, row]));
  leaf.forEach((point, stack) => {
    const row = rows.get(functionOfKey(key[point]));
    if (row) addCost(row.self, selection.sums, stack, stack + 1);
  });
  return [...rows.values()].filter((row) => row.style !== Style.CUT);
}

/**
 * @param {Selection} selection
 * @param {number} id a function
 * @param {"callers" | "callees"} which
 * @returns {Neighbour[]}
 */
export function neighbourTotals(selection, id, which) {
  const { pointCount, key, parent, frame, firstStack, endStack } = selection.profile.stacks;
  const tally = new Tally(selection);
  /** @type {Map<number, Map<number, number>>} */
  const callsOf = new Map();
  for (let point = 1; point < pointCount; point++) {
    const caller = parent[point];
    if (!caller || functionOfKey(key[which === "callers" ? point : caller]) !== id) continue;
    const neighbour = key[which === "callers" ? caller : point];
    tally.count(neighbour, point);
    const calls = callsOf.get(functionOfKey(neighbour)) ?? new Map();
    const size = sizeOver(selection.sums, firstStack[point], endStack[point]);
    callsOf.set(functionOfKey(neighbour), calls.set(frame[caller], (calls.get(frame[caller]) ?? 0) + size));
  }
  return tally.rows().map((row) => ({ ...row, calls: callsOf.get(row.id) ?? new Map() }));
}

/**
 * @param {import("./stack_tree.js").StackTree} stacks
 * @param {Uint8Array} functions 1 for each to look for
 * @returns {Uint8Array} 1 for each stack that holds one of them
 */
export function stacksHolding({ pointCount, stackCount, key, end, firstStack, endStack }, functions) {
  const holding = new Uint8Array(stackCount);
  for (let point = 1; point < pointCount; point++) {
    if (!functions[functionOfKey(key[point])]) continue;
    holding.fill(1, firstStack[point], endStack[point]);
    point = end[point] - 1;
  }
  return holding;
}
