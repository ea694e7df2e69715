// The tree behind the graph, where the calls from all lines of a function are merged. A node's
// children are worked out when first needed, so the work follows what is in sight.

import { addCost, hasSamples, noCost, sizeOf } from "./cost.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 *
 * @typedef {object} TreeNode
 * @property {number} key -1 for the root
 * @property {number} depth
 * @property {TreeNode | null} parent
 * @property {import("./cost.js").Cost} cost
 * @property {number[]} parts in threes: a point of the stack tree, and a range of stacks through it
 * @property {TreeNode[] | null} children
 *
 * @typedef {(point: number, from: number, to: number) => void} PartVisitor
 */

/**
 * @param {TreeNode} node
 * @param {PartVisitor} visit
 */
export function forEachPart({ parts }, visit) {
  for (let i = 0; i < parts.length; i += 3) visit(parts[i], parts[i + 1], parts[i + 2]);
}

export class CallTree {
  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   */
  constructor(selection, inverted) {
    this.selection = selection;
    this.profile = selection.profile;
    this.inverted = inverted;
    const parts = [0, 0, this.profile.stacks.stackCount];
    /** @type {TreeNode} */
    this.root = { key: -1, depth: 0, parent: null, cost: selection.total, parts, children: null };
  }

  /**
   * Visits the parts that are one frame further from the root of this tree.
   * @param {TreeNode} node
   * @param {PartVisitor} visit
   */
  forEachStep(node, visit) {
    const { parent, end, firstStack, endStack, leaf } = this.profile.stacks;
    if (!this.inverted) {
      forEachPart(node, (point) => {
        for (let child = point + 1; child < end[point]; child = end[child])
          visit(child, firstStack[child], endStack[child]);
      });
    } else if (node.parent) {
      forEachPart(node, (point, from, to) => parent[point] && visit(parent[point], from, to));
    } else {
      leaf.forEach((point, stack) => visit(point, stack, stack + 1));
    }
  }

  /**
   * @param {TreeNode} node
   * @returns {TreeNode[]} the widest first
   */
  childrenOf(node) {
    if (node.children) return node.children;
    const { sums } = this.selection;
    const keys = this.profile.stacks.key;
    /** @type {Map<number, TreeNode>} */
    const children = new Map();
    this.forEachStep(node, (point, from, to) => {
      if (!hasSamples(sums, from, to)) return;
      const key = keys[point];
      let child = children.get(key);
      if (!child) {
        child = { key, depth: node.depth + 1, parent: node, cost: noCost(), parts: [], children: null };
        children.set(key, child);
      }
      child.parts.push(point, from, to);
      addCost(child.cost, sums, from, to);
    });
    node.children = [...children.values()].sort((a, b) => sizeOf(b.cost) - sizeOf(a.cost) || a.key - b.key);
    return node.children;
  }

  /**
   * @param {number[]} path
   * @returns {TreeNode} the deepest node on the path that this tree has
   */
  follow(path) {
    let node = this.root;
    for (const key of path) {
      const child = this.childrenOf(node).find((candidate) => candidate.key === key);
      if (!child) break;
      node = child;
    }
    return node;
  }
}

/** @param {TreeNode} node */
export function pathTo(node) {
  const path = [];
  for (let step = node; step.parent; step = step.parent) path.push(step.key);
  return path.reverse();
}
