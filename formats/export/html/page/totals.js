// Costs by function. A sample counts once, however often a function recurs in its stack.

import { SUM_FIELDS, addCost, noCost } from "./cost.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{id: number, style: number, self: Cost, total: Cost}} FunctionTotal
 */

class Tally {
  /** @param {Selection} selection */
  constructor({ profile, sums }) {
    this.stacks = profile.stacks;
    this.sums = sums;
    /** For each function, a cost in the layout of `sums`, after one of zeros. */
    this.totals = new Float64Array(profile.functions.length * 2 * SUM_FIELDS);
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
    const { sums, totals } = this;
    const { firstStack, end } = this.stacks;
    const from = firstStack[point] * SUM_FIELDS;
    const to = firstStack[end[point]] * SUM_FIELDS;
    for (let field = 0; field < SUM_FIELDS; field++)
      totals[(2 * id + 1) * SUM_FIELDS + field] += sums[to + field] - sums[from + field];
    this.countedUpTo[id] = end[point];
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
  const { pointCount, key, leaf } = selection.profile.stacks;
  const tally = new Tally(selection);
  for (let point = 1; point < pointCount; point++) tally.count(key[point], point);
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
 */
export function neighbourTotals(selection, id) {
  const { pointCount, key, parent } = selection.profile.stacks;
  const [callers, callees] = [new Tally(selection), new Tally(selection)];
  for (let point = 1; point < pointCount; point++) {
    if (!parent[point]) continue;
    if (functionOfKey(key[point]) === id) callers.count(key[parent[point]], point);
    if (functionOfKey(key[parent[point]]) === id) callees.count(key[point], point);
  }
  return { callers: callers.rows(), callees: callees.rows() };
}
