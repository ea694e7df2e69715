// Takes the frames of some functions and modules out of the stacks, as --hide and --hide-module do.
// Stacks keep their numbers, so only the tree is made anew.

import { Style, functionOfKey, styleOfKey } from "./profile.js";
import { emptyPoints } from "./stack_tree.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./stack_tree.js").StackTree} StackTree
 */

/**
 * @param {Profile} profile
 * @param {Uint8Array} hidden 1 for each function to take out
 * @returns {StackTree}
 */
function prunedTree({ stacks: whole, frames }, hidden) {
  const tree = emptyPoints(whole.pointCount + whole.stackCount);
  const leaf = new Int32Array(whole.stackCount);
  /** For each old point, the new one that stands for it, or for its nearest caller that is left. */
  const kept = new Int32Array(whole.pointCount);
  let count = 1;
  /** @type {(parent: number, frame: number, from: number, to: number) => number} */
  const addPoint = (parent, frame, from, to) => {
    tree.parent[count] = parent;
    tree.frame[count] = frame;
    tree.key[count] = frames.key[frame];
    tree.firstStack[count] = from;
    tree.endStack[count] = to;
    return count++;
  };
  for (let point = 1; point < whole.pointCount; point++) {
    const caller = kept[whole.parent[point]];
    const stack = whole.firstStack[point];
    const isCut = styleOfKey(whole.key[point]) === Style.CUT;
    if (hidden[functionOfKey(whole.key[point])] && !isCut) kept[point] = caller;
    else kept[point] = addPoint(caller, whole.frame[point], stack, whole.endStack[point]);
    if (whole.leaf[stack] !== point) continue;
    const isEmpty = !kept[point] || styleOfKey(tree.key[kept[point]]) === Style.CUT;
    leaf[stack] = isEmpty ? addPoint(kept[point], frames.allHidden, stack, stack + 1) : kept[point];
  }
  for (let point = count - 1; point >= 0; point--) {
    tree.end[point] ||= point + 1;
    tree.end[tree.parent[point]] ||= tree.end[point];
  }
  tree.endStack[0] = whole.stackCount;
  return { ...whole, ...tree, pointCount: count, leaf };
}

/**
 * @param {Profile} profile
 * @param {string[]} names of functions
 * @param {string[]} modules
 */
export const hiddenFunctions = ({ functions, strings }, names, modules) =>
  Uint8Array.from(functions, ([name, module]) =>
    Number(names.includes(name) || (module > 0 && modules.includes(strings[module]))),
  );

/**
 * @param {Profile} profile
 * @param {string[]} names of functions
 * @param {string[]} modules
 * @returns {Profile}
 */
export function withoutFrames(profile, names, modules) {
  if (!names.length && !modules.length) return profile;
  return { ...profile, stacks: prunedTree(profile, hiddenFunctions(profile, names, modules)) };
}
