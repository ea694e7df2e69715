// Which functions a search finds, and what the samples that hold one of them cost.

import { addCost, noCost } from "./cost.js";
import { functionOfKey } from "./profile.js";

/**
 * @typedef {object} Matches
 * @property {Uint8Array} functions 1 for each that matches
 * @property {Uint8Array} stacks 1 for each selected stack that holds one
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
  const { profile } = selection;
  const { start, frames } = profile.stacks;
  const test = nameTest(text);
  const functions = Uint8Array.from(profile.functions, ([name]) => Number(test(name)));
  const stacks = new Uint8Array(profile.stacks.count);
  const cost = noCost();
  for (const stack of selection.stacks) {
    for (let i = start[stack]; i < start[stack + 1] && !stacks[stack]; i++)
      stacks[stack] = functions[functionOfKey(profile.frames.key[frames[i]])];
    if (stacks[stack]) addCost(cost, selection.costs, stack);
  }
  return { functions, stacks, cost };
}
