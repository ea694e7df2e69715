// Costs by function. A sample counts once, however often a function recurs in its stack.

import { addCost, noCost } from "./cost.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{id: number, style: number, self: Cost, total: Cost, lastStack: number}} FunctionTotal
 */

class Tally {
  /** @param {Selection} selection */
  constructor(selection) {
    this.costs = selection.costs;
    /** @type {FunctionTotal[]} */
    this.rows = [];
    this.rowOfFunction = new Int32Array(selection.profile.functions.length);
  }

  /**
   * @param {number} key
   * @param {number} stack
   */
  count(key, stack) {
    const id = functionOfKey(key);
    if (!this.rowOfFunction[id]) {
      const style = styleOfKey(key) & Style.KIND;
      this.rowOfFunction[id] = this.rows.push({ id, style, self: noCost(), total: noCost(), lastStack: -1 });
    }
    const row = this.rows[this.rowOfFunction[id] - 1];
    if (row.lastStack !== stack) addCost(row.total, this.costs, stack);
    row.lastStack = stack;
    return row;
  }
}

/** @param {Selection} selection */
export function functionTotals(selection) {
  const { start, frames } = selection.profile.stacks;
  const { key } = selection.profile.frames;
  const tally = new Tally(selection);
  for (const stack of selection.stacks) {
    let leaf = null;
    for (let i = start[stack]; i < start[stack + 1]; i++) leaf = tally.count(key[frames[i]], stack);
    if (leaf) addCost(leaf.self, selection.costs, stack);
  }
  return tally.rows.filter((row) => row.style !== Style.CUT);
}

/**
 * @param {Selection} selection
 * @param {number} id a function
 */
export function neighbourTotals(selection, id) {
  const { start, frames } = selection.profile.stacks;
  const { key } = selection.profile.frames;
  const [callers, callees] = [new Tally(selection), new Tally(selection)];
  for (const stack of selection.stacks) {
    for (let i = start[stack]; i < start[stack + 1]; i++) {
      if (functionOfKey(key[frames[i]]) !== id) continue;
      if (i > start[stack]) callers.count(key[frames[i - 1]], stack);
      if (i + 1 < start[stack + 1]) callees.count(key[frames[i + 1]], stack);
    }
  }
  return { callers: callers.rows, callees: callees.rows };
}
