// The words about one box, for the tooltip.

import { forEachPart } from "./call_tree.js";
import { addCost, beyondNoise, changeOf, noCost, noiseOf, sizeOf, sizeOver } from "./cost.js";
import { element } from "./dom.js";
import { countOf, formatChange, formatGrowth, formatPlace, formatShare, formatWeight } from "./format.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";

/**
 * @typedef {import("./call_tree.js").CallTree} CallTree
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 */

export const KIND_NAMES = ["user", "kernel", "JIT", "callers missing"];
const LINES_SHOWN = 3;

/**
 * @param {Selection} selection
 * @param {Cost} cost
 */
export function describeCost({ profile, unit, total }, cost) {
  const weight = (/** @type {number} */ value) => formatWeight(value, unit) + profile.per;
  if (!profile.differential) return `${weight(cost.after)} (${formatShare(cost.after, total.after)})`;
  return `${weight(cost.before)} → ${weight(cost.after)} (${formatGrowth(cost)})`;
}

/**
 * @param {CallTree} tree
 * @param {TreeNode} node
 * @returns {[string, number][]} the box's source lines with their sizes, the costliest first
 */
function linesOf(tree, node) {
  const { frames, stacks, strings } = tree.profile;
  /** @type {Map<number, number>} */
  const sizes = new Map();
  forEachPart(node, (point, from, to) => {
    const frame = stacks.frame[point];
    if (frames.file[frame])
      sizes.set(frame, (sizes.get(frame) ?? 0) + sizeOver(tree.selection.sums, from, to));
  });
  return [...sizes]
    .sort((a, b) => b[1] - a[1])
    .map(([frame, size]) => [formatPlace(strings[frames.file[frame]], frames.line[frame]), size]);
}

/**
 * @param {CallTree} tree
 * @param {TreeNode} node
 */
function costRows(tree, node) {
  const { selection, profile } = tree;
  const rows = [["Total", describeCost(selection, node.cost)]];
  if (profile.differential) {
    const [change, noise] = [changeOf(node.cost), noiseOf(node.cost)];
    const interval = `${formatChange(change, selection.unit)} ± ${formatWeight(noise, selection.unit)}`;
    rows.push(["Change", beyondNoise(node.cost) ? interval : `${interval}, within sampling noise`]);
  }
  if (node.parent && !tree.inverted) {
    const self = noCost();
    forEachPart(node, (point, from) =>
      addCost(self, selection.sums, from, profile.stacks.firstStack[point + 1]),
    );
    rows.push(["Self", describeCost(selection, self)]);
  }
  return rows;
}

/** @param {string[][]} rows of a term and its value */
export const termList = (rows) =>
  element(
    "dl",
    "terms",
    ...rows.flatMap(([term, value]) => [element("dt", "", term), element("dd", "", value)]),
  );

/**
 * @param {CallTree} tree
 * @param {TreeNode} node
 * @returns {Node[]}
 */
export function describeNode(tree, node) {
  const samples = countOf(node.cost.samples, "sample");
  if (!node.parent)
    return [element("b", "", "all"), element("p", "faint", samples), termList(costRows(tree, node))];
  const [name, module] = tree.profile.functions[functionOfKey(node.key)];
  const style = styleOfKey(node.key);
  const tags = [
    tree.profile.strings[module],
    style & Style.KIND ? KIND_NAMES[style & Style.KIND] : "",
    style & Style.INLINED ? "inlined" : "",
    samples,
  ];
  const lines = linesOf(tree, node);
  const shown = lines
    .slice(0, LINES_SHOWN)
    .map(([place, size]) => [formatShare(size, sizeOf(node.cost)), place]);
  if (lines.length > LINES_SHOWN) shown.push(["", `and ${countOf(lines.length - LINES_SHOWN, "more line")}`]);
  return [
    element("b", "", name),
    element("p", "faint", tags.filter(Boolean).join(" · ")),
    termList(costRows(tree, node)),
    ...(shown.length ? [termList(shown)] : []),
  ];
}
