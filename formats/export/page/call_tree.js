// The tree behind the graph. A node's children are worked out when first needed, so the cost of
// a view follows what is wide enough to see.

import { addCost, noCost, sizeOf } from "./cost.js";
import { Style } from "./profile.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 *
 * @typedef {object} TreeNode
 * @property {number} key -1 for the root
 * @property {number} depth
 * @property {TreeNode | null} parent
 * @property {import("./cost.js").Cost} cost
 * @property {number} from its stacks are `order[from]` up to `order[to]`
 * @property {number} to
 * @property {TreeNode[] | null} children
 */

export class CallTree {
  /**
   * @param {Selection} selection
   * @param {boolean} inverted
   */
  constructor(selection, inverted) {
    this.selection = selection;
    this.profile = selection.profile;
    this.inverted = inverted;
    this.order = selection.stacks.slice();
    /** While a node is being split, the number of its child with each key, plus 1. */
    this.childOfKey = new Int32Array(this.profile.functions.length * Style.COUNT);
    this.scratch = new Int32Array(this.order.length);
    /** @type {TreeNode} */
    this.root = {
      key: -1,
      depth: 0,
      parent: null,
      cost: selection.total,
      from: 0,
      to: this.order.length,
      children: null,
    };
  }

  /**
   * @param {number} stack
   * @param {number} depth from 1
   * @returns {number} a frame, or -1 if the stack is not that deep
   */
  frameAt(stack, depth) {
    const { start, frames } = this.profile.stacks;
    if (depth > start[stack + 1] - start[stack]) return -1;
    return frames[this.inverted ? start[stack + 1] - depth : start[stack] + depth - 1];
  }

  /**
   * @param {TreeNode} node
   * @returns {TreeNode[]} the widest first
   */
  childrenOf(node) {
    if (!node.children) {
      node.children = this.countChildren(node);
      this.groupStacks(node, node.children);
      for (const child of node.children) this.childOfKey[child.key] = 0;
      node.children.sort((a, b) => sizeOf(b.cost) - sizeOf(a.cost) || a.key - b.key);
    }
    return node.children;
  }

  /**
   * Makes the children, each with its number of stacks in `to`.
   * @param {TreeNode} node
   */
  countChildren(node) {
    const depth = node.depth + 1;
    /** @type {TreeNode[]} */
    const children = [];
    for (let i = node.from; i < node.to; i++) {
      const stack = (this.scratch[i] = this.order[i]);
      const frame = this.frameAt(stack, depth);
      if (frame < 0) continue;
      const key = this.profile.frames.key[frame];
      if (!this.childOfKey[key])
        this.childOfKey[key] = children.push({
          key,
          depth,
          parent: node,
          cost: noCost(),
          from: 0,
          to: 0,
          children: null,
        });
      const child = children[this.childOfKey[key] - 1];
      child.to++;
      addCost(child.cost, this.selection.costs, stack);
    }
    return children;
  }

  /**
   * A counting sort of the node's stacks by child. Those that end at the node come last.
   * @param {TreeNode} node
   * @param {TreeNode[]} children
   */
  groupStacks(node, children) {
    let next = node.from;
    for (const child of children) {
      child.from = next;
      next += child.to;
      child.to = child.from;
    }
    for (let i = node.from; i < node.to; i++) {
      const frame = this.frameAt(this.scratch[i], node.depth + 1);
      const place = frame < 0 ? next++ : children[this.childOfKey[this.profile.frames.key[frame]] - 1].to++;
      this.order[place] = this.scratch[i];
    }
  }

  /** @param {TreeNode} node */
  stacksOf(node) {
    return this.order.subarray(node.from, node.to);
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
