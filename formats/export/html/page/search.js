// Which functions a search finds, and what the samples that hold one of them cost.

import { addCost, noCost, sizeOver } from "./cost.js";
import { functionOfKey } from "./profile.js";

/**
 * @typedef {object} Matches
 * @property {Uint8Array} functions 1 for each that matches
 * @property {Float64Array} sizes for each stack, and for the end, the size of the matching stacks before it
 * @property {import("./cost.js").Cost} cost
 */

/**
 * The text matches as typed and as a regular expression, so that both `operator[]` and `^read|write`
 * work. Case matters only if the text has a capital.
 * @param {string} text
 * @returns {(name: string) => boolean}
 */
function nameTest(text) {
  const anyCase = text === text.toLowerCase();
  const contains = (/** @type {string} */ name) => (anyCase ? name.toLowerCase() : name).includes(text);
  try {
    const pattern = new RegExp(text, anyCase ? "iu" : "u");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {string} text
 * @returns {Matches | null} null without a search
 */
export function findMatches(selection, text) {
  if (!text) return null;
  const { profile, sums } = selection;
  const { pointCount, stackCount, key, end, firstStack } = profile.stacks;
  const test = nameTest(text);
  const functions = Uint8Array.from(profile.functions, ([name]) => Number(test(name)));
  const sizes = new Float64Array(stackCount + 1);
  const cost = noCost();
  for (let point = 1; point < pointCount; point++) {
    if (!functions[functionOfKey(key[point])]) continue;
    const [from, to] = [firstStack[point], firstStack[end[point]]];
    addCost(cost, sums, from, to);
    for (let stack = from; stack < to; stack++) sizes[stack + 1] = sizeOver(sums, stack, stack + 1);
    point = end[point] - 1;
  }
  for (let stack = 0; stack < stackCount; stack++) sizes[stack + 1] += sizes[stack];
  return { functions, sizes, cost };
}
