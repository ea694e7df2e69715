// The words about one box, for the tooltip.

import { forEachPart } from "./call_tree.js";
import { addCost, changeOf, noCost, sizeOf, sizeOver } from "./cost.js";
import { element } from "./dom.js";
import { countOf, formatChange, formatGrowth, formatPlace, formatShare, formatWeight } from "./format.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";
import { leadingWakers, samplesOfStacks } from "./wakers.js";

/**
 * @typedef {import("./call_tree.js").CallTree} CallTree
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 */

export const KIND_NAMES = ["user", "kernel", "JIT", "Python", "callers missing"];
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
 * @param {import("./profile.js").Profile} profile
 * @param {Map<number, number>} sizes by frame
 * @returns {[string, number][]} the frames' source lines with their sizes, the costliest first
 */
export function linesOfFrames({ frames, strings }, sizes) {
  /** @type {Map<string, number>} */
  const lines = new Map();
  for (const [frame, size] of sizes) {
    const place = formatPlace(strings[frames.file[frame]], frames.line[frame]);
    if (place && size > 0) lines.set(place, (lines.get(place) ?? 0) + size);
  }
  return [...lines].sort((a, b) => b[1] - a[1]);
}

/**
 * @param {CallTree} tree
 * @param {TreeNode} node
 */
function lineRows({ profile, selection }, node) {
  /** @type {Map<number, number>} */
  const sizes = new Map();
  forEachPart(node, (point, from, to) => {
    const frame = profile.stacks.frame[point];
    sizes.set(frame, (sizes.get(frame) ?? 0) + sizeOver(selection.sums, from, to));
  });
  const lines = linesOfFrames(profile, sizes);
  const rows = lines
    .slice(0, LINES_SHOWN)
    .map(([place, size]) => [formatShare(size, sizeOf(node.cost)), place]);
  if (lines.length > LINES_SHOWN) rows.push(["", `and ${countOf(lines.length - LINES_SHOWN, "more line")}`]);
  return rows;
}

/**
 * @param {CallTree} tree
 * @param {TreeNode} node
 * @returns {string[][]} where the function in the box above calls this one
 */
function callerRows({ profile, selection, inverted }, node) {
  if (inverted) return [];
  const { frame, parent } = profile.stacks;
  /** @type {Map<number, number>} */
  const sizes = new Map();
  forEachPart(node, (point, from, to) => {
    const caller = frame[parent[point]];
    if (parent[point]) sizes.set(caller, (sizes.get(caller) ?? 0) + sizeOver(selection.sums, from, to));
  });
  const lines = linesOfFrames(profile, sizes);
  const more = lines.length > 1 ? ` and ${countOf(lines.length - 1, "more line")}` : "";
  return lines.length ? [["Called at", lines[0][0] + more]] : [];
}

/**
 * @param {Selection} selection
 * @param {Cost} cost
 */
function totalRows(selection, cost) {
  const rows = [["Total", describeCost(selection, cost)]];
  if (cost.waiting && !selection.event.waits)
    rows.push(["Waiting", `${formatShare(cost.waiting, cost.after)} of that`]);
  return rows;
}

/**
 * @param {CallTree} tree
 * @param {TreeNode} node not the root
 */
function costRows({ selection, profile, inverted }, node) {
  const { judge, unit, sums } = selection;
  const rows = totalRows(selection, node.cost);
  if (judge) {
    const interval = `${formatChange(changeOf(node.cost), unit)} ± ${formatWeight(judge.noiseOf(node.cost), unit)}`;
    rows.push(["Change", judge.hasChanged(node.cost) ? interval : `${interval}, not told from noise`]);
  }
  if (!inverted) {
    const self = noCost();
    forEachPart(node, (point, from, to) => {
      for (let stack = from; stack < to; stack++)
        if (profile.stacks.leaf[stack] === point) addCost(self, sums, stack, stack + 1);
    });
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
 * @param {Selection} selection
 * @param {TreeNode} node
 * @param {string[][][]} lists of terms
 * @returns {Node[]}
 */
function describeBox({ profile }, { key, parent, cost }, ...lists) {
  const [name, module] = parent ? profile.functions[functionOfKey(key)] : ["all", 0];
  const style = parent ? styleOfKey(key) : Style.USER;
  const tags = [
    profile.strings[module],
    style & Style.KIND ? KIND_NAMES[style & Style.KIND] : "",
    style & Style.INLINED ? "inlined" : "",
    countOf(cost.samples, "sample"),
  ];
  return [
    element("b", "", name),
    element("p", "faint", tags.filter(Boolean).join(" · ")),
    ...lists.filter((rows) => rows.length).map(termList),
  ];
}

/**
 * A box of the flame graph.
 * @param {CallTree} tree
 * @param {TreeNode} node
 */
export function describeNode(tree, node) {
  const { selection, profile } = tree;
  if (!node.parent) return describeBox(selection, node, totalRows(selection, node.cost));
  const stacks = new Uint8Array(profile.stacks.stackCount);
  forEachPart(node, (_, from, to) => stacks.fill(1, from, to));
  const wakers = leadingWakers(profile, samplesOfStacks(selection, stacks));
  return describeBox(
    selection,
    node,
    [...costRows(tree, node), ...callerRows(tree, node)],
    lineRows(tree, node),
    wakers,
  );
}

/**
 * A box of the flame chart.
 * @param {Selection} selection
 * @param {TreeNode} node
 * @param {import("./view.js").Span} span
 * @param {import("./wakers.js").SampleSource} samples
 */
export function describeRun(selection, node, span, samples) {
  const [from, to] = span.map((time) => Number((time / 1e9).toFixed(6)));
  const rows = [["When", `${from} to ${to} s`], ...totalRows(selection, node.cost)];
  return describeBox(selection, node, rows, leadingWakers(selection.profile, samples));
}
