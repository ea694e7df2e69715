// Where the boxes go: a row for each depth, left to right.

import { sizeOf } from "./cost.js";

/**
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {{node: TreeNode, x: number, width: number}} Box
 * @typedef {{nodes: TreeNode[], x: number, width: number}} Dust siblings too narrow to draw singly
 * @typedef {{boxes: Box[], dust: Dust[]}} Row
 */

export const ROW_HEIGHT = 19;
export const BOX_HEIGHT = ROW_HEIGHT - 1;
const NARROWEST_BOX = 0.75;

/** Rows are laid out as the reader scrolls to them. */
export class FlameLayout {
  /**
   * @param {import("./call_tree.js").CallTree} tree
   * @param {TreeNode} zoomed fills the width, as do its ancestors
   * @param {number} width
   */
  constructor(tree, zoomed, width) {
    this.tree = tree;
    this.scale = width / (sizeOf(zoomed.cost) || 1);
    /** @type {Row[]} */
    this.rows = [];
    for (let node = /** @type {TreeNode | null} */ (zoomed); node; node = node.parent)
      this.rows.push({ boxes: [{ node, x: 0, width }], dust: [] });
    this.rows.reverse();
    /** The last row; too high until the reader has scrolled that far. */
    this.deepest = tree.profile.stacks.depth;
  }

  /** @param {number} depth the last row that is needed */
  reach(depth) {
    while (this.rows.length <= Math.min(depth, this.deepest)) {
      /** @type {Row} */
      const row = { boxes: [], dust: [] };
      for (const box of this.rows[this.rows.length - 1].boxes)
        placeChildren(this.tree.childrenOf(box.node), box.x, this.scale, row);
      if (!row.boxes.length) this.deepest = this.rows.length;
      this.rows.push(row);
    }
  }
}

/**
 * @param {TreeNode[]} children the widest first
 * @param {number} x
 * @param {number} scale
 * @param {Row} row
 */
function placeChildren(children, x, scale, row) {
  for (const [index, node] of children.entries()) {
    const width = sizeOf(node.cost) * scale;
    if (width < NARROWEST_BOX) {
      const nodes = children.slice(index);
      row.dust.push({ nodes, x, width: nodes.reduce((sum, narrow) => sum + sizeOf(narrow.cost), 0) * scale });
      return;
    }
    row.boxes.push({ node, x, width });
    x += width;
  }
}

/**
 * @template {{x: number, width: number}} T
 * @param {T[] | undefined} items
 * @param {number} x
 */
export const itemAt = (items, x) => items?.find((item) => x >= item.x && x < item.x + item.width);
