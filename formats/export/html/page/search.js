// Which functions a search finds, what the samples that hold one of them cost, and where their boxes are.

import { forEachPart } from "./call_tree.js";
import { addCost, noCost, sizeOver } from "./cost.js";
import { withoutTemplates } from "./format.js";
import { functionOfKey } from "./profile.js";
import { stacksHolding } from "./totals.js";

/**
 * @typedef {import("./profile.js").FunctionRow} FunctionRow
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 *
 * @typedef {object} Matches
 * @property {Uint8Array} functions 1 for each that matches
 * @property {Float64Array} sizes for each stack, and for the end, the size of the matching stacks before it
 * @property {import("./cost.js").Cost} cost
 */

/** Parts of names that would mean something else in a regular expression, and that none needs. */
const NAME_PARTS = /operator ?(\+\+?|\*)|\(\)|\[\]|\(anonymous namespace\)|^\[[a-z :]{4,}\]$/g;

/**
 * @param {string} text
 * @param {boolean} anyCase
 * @returns {RegExp | null} null if the text is no regular expression
 */
function searchPattern(text, anyCase) {
  const source = text.replace(NAME_PARTS, (part) => part.replace(/[()[\]+*]/g, "\\$&")).replaceAll("…", ".*");
  try {
    return new RegExp(source, anyCase ? "i" : "");
  } catch {
    return null;
  }
}

/**
 * The text is looked for as it is, in the names and in their forms without template arguments. Only if
 * none has it is it a regular expression. Case matters only if the text has a capital.
 * @param {FunctionRow[]} functions
 * @param {string} text
 */
function matchingFunctions(functions, text) {
  const anyCase = text === text.toLowerCase();
  /** @param {(name: string) => boolean} test */
  const where = (test) =>
    Uint8Array.from(functions, (row) =>
      Number(test(row[0]) || (row.length > 4 && test(withoutTemplates(row)))),
    );
  const plain = text.replaceAll("<...>", "<…>").replace(/^…(?=.)|(?<=.)…$/g, "");
  const found = where((name) => (anyCase ? name.toLowerCase() : name).includes(plain));
  const pattern = found.includes(1) ? null : searchPattern(plain, anyCase);
  return pattern ? where((name) => pattern.test(name)) : found;
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {Uint8Array} functions 1 for each that matches
 * @returns {Matches}
 */
function matchesOf({ profile, sums }, functions) {
  const holding = stacksHolding(profile.stacks, functions);
  const sizes = new Float64Array(holding.length + 1);
  const cost = noCost();
  for (let stack = 0; stack < holding.length; stack++) {
    sizes[stack + 1] = sizes[stack];
    if (!holding[stack]) continue;
    sizes[stack + 1] += sizeOver(sums, stack, stack + 1);
    addCost(cost, sums, stack, stack + 1);
  }
  return { functions, sizes, cost };
}

/**
 * @param {import("./selection.js").Selection} selection
 * @param {string} typed
 * @returns {Matches | null} null without a search
 */
export function findMatches(selection, typed) {
  const text = typed.trim();
  return text ? matchesOf(selection, matchingFunctions(selection.profile.functions, text)) : null;
}

/**
 * @param {Matches} matches
 * @param {TreeNode} node
 * @returns {number} the size of the node's stacks that hold a match
 */
export function matchedSize({ sizes }, node) {
  let size = 0;
  forEachPart(node, (_, from, to) => (size += sizes[to] - sizes[from]));
  return size;
}

/**
 * Follows the greater part of a function's cost down from the root.
 * @param {import("./call_tree.js").CallTree} tree
 * @param {number} id
 * @returns {TreeNode} a box of that function, or the root if it has none
 */
export function mainBoxOf(tree, id) {
  const only = new Uint8Array(tree.profile.functions.length).fill(1, id, id + 1);
  const matches = matchesOf(tree.selection, only);
  let node = tree.root;
  while (functionOfKey(node.key) !== id) {
    let [best, most] = [tree.root, 0];
    for (const child of tree.childrenOf(node)) {
      const size = matchedSize(matches, child);
      if (size > most) [best, most] = [child, size];
    }
    if (!most) return tree.root;
    node = best;
  }
  return node;
}
