// Where the boxes go: a row for each depth, left to right.

import { pathTo } from "./call_tree.js";
import { sizeOf } from "./cost.js";
import { describeNode } from "./details.js";
import { functionOfKey } from "./profile.js";

/**
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {Partial<import("./view.js").View>} Change
 * @typedef {{node: TreeNode, x: number, width: number}} Box
 * @typedef {{nodes: TreeNode[], x: number, width: number}} Dust siblings too narrow to draw singly
 * @typedef {{key: number, x: number, width: number}} Sliver a sample from calls too short to draw singly
 * @typedef {{boxes: Box[], dust: Dust[], slivers: Sliver[]}} Row
 *
 * What the graph and the chart have in common. Rows are laid out as the reader scrolls to them.
 * @typedef {object} Layout
 * @property {Row[]} rows
 * @property {number} deepest the last row; too high until the reader has scrolled that far
 * @property {TreeNode} zoomed
 * @property {import("./view.js").Span} [ruler] if left to right is time
 * @property {(depth: number) => void} reach
 * @property {(node: TreeNode) => Node[]} describe
 * @property {(node: TreeNode) => Change} zoomTo
 * @property {(x: number, depth: number) => Change} zoomNear for a click on dust or on a sliver
 * @property {() => Change} zoomOut
 */

export const ROW_HEIGHT = 19;
export const BOX_HEIGHT = ROW_HEIGHT - 1;
const NARROWEST_BOX = 0.75;

/** @implements {Layout} */
export class FlameLayout {
  /**
   * @param {import("./call_tree.js").CallTree} tree
   * @param {TreeNode} zoomed fills the width, as do its ancestors
   * @param {number} width
   */
  constructor(tree, zoomed, width) {
    this.tree = tree;
    this.zoomed = zoomed;
    this.scale = width / (sizeOf(zoomed.cost) || 1);
    /** @type {Row[]} */
    this.rows = [];
    for (let node = /** @type {TreeNode | null} */ (zoomed); node; node = node.parent)
      this.rows.push({ boxes: [{ node, x: 0, width }], dust: [], slivers: [] });
    this.rows.reverse();
    this.deepest = tree.profile.stacks.depth;
  }

  /** @param {number} depth the last row that is needed */
  reach(depth) {
    while (this.rows.length <= Math.min(depth, this.deepest)) {
      /** @type {Row} */
      const row = { boxes: [], dust: [], slivers: [] };
      for (const box of this.rows[this.rows.length - 1].boxes)
        placeChildren(this.tree.childrenOf(box.node), box.x, this.scale, row);
      if (!row.boxes.length) this.deepest = this.rows.length;
      this.rows.push(row);
    }
  }

  /** @param {TreeNode} node */
  describe(node) {
    return describeNode(this.tree, node);
  }

  /** @param {TreeNode} node */
  zoomTo(node) {
    return { zoom: pathTo(node), chosen: functionOfKey(node.key) };
  }

  /**
   * @param {number} x
   * @param {number} depth
   */
  zoomNear(x, depth) {
    return this.zoomTo(itemAt(this.rows[depth].dust, x)?.nodes[0] ?? this.zoomed);
  }

  zoomOut() {
    return this.zoomTo(this.zoomed.parent ?? this.zoomed);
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
