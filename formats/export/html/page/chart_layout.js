// Where the flame chart's boxes go: left to right is the selected span of time.

import { firstAfter, keysOfSlice } from "./chart.js";
import { noCost } from "./cost.js";
import { describeRun } from "./details.js";
import { functionOfKey } from "./profile.js";
import { weightWithin } from "./selection.js";

/**
 * @typedef {import("./flame_layout.js").Layout} Layout
 * @typedef {import("./flame_layout.js").Row} Row
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 * @typedef {import("./view.js").Span} Span
 */

const NARROWEST_RUN = 2;
/** In pixels. A thread that shares its CPU would otherwise be drawn in shreds. */
const WIDEST_BRIDGED_GAP = 6;
const CHART_ZOOM = 4;

/**
 * A node's `parts` are its first slice and the one after its last.
 * @implements {Layout}
 */
export class ChartLayout {
  /**
   * @param {import("./chart.js").Slices} slices
   * @param {import("./selection.js").Selection} selection
   * @param {number} width
   */
  constructor(slices, selection, width) {
    const { profile, span, total } = selection;
    this.slices = slices;
    this.selection = selection;
    this.span = span ?? [profile.startNs, profile.endNs];
    this.scale = width / (this.span[1] - this.span[0]);
    const parts = [firstAfter(slices.endNs, this.span[0]), firstAfter(slices.startNs, this.span[1] - 1)];
    /** @type {TreeNode} */
    this.zoomed = { key: -1, depth: 0, parent: null, cost: total, parts, children: null };
    /** @type {Row[]} */
    this.rows = [{ boxes: [{ node: this.zoomed, x: 0, width }], dust: [], slivers: [] }];
    this.deepest = profile.stacks.depth;
    this.ruler = this.span;
    /** The keys of the slice in the middle of each column of pixels, if it has one. */
    this.columns = Array.from({ length: width }, (_, x) => {
      const slice = firstAfter(slices.endNs, this.timeAt(x + 0.5));
      return slices.startNs[slice] <= this.timeAt(x + 0.5) ? keysOfSlice(slices, slice) : null;
    });
  }

  /** @param {number} x */
  timeAt(x) {
    return this.span[0] + x / this.scale;
  }

  /**
   * @param {number[]} parts
   * @returns {Span} as far as it is in sight
   */
  spanOf([first, end]) {
    const { slices, span } = this;
    return [Math.max(slices.startNs[first], span[0]), Math.min(slices.endNs[end - 1], span[1])];
  }

  /** @param {number} depth the last row that is needed */
  reach(depth) {
    while (this.rows.length <= Math.min(depth, this.deepest)) {
      /** @type {Row} */
      const row = { boxes: [], dust: [], slivers: [] };
      for (const box of this.rows[this.rows.length - 1].boxes) this.placeRuns(box.node, row);
      this.placeSlivers(this.rows.length, row);
      if (!row.boxes.length && !row.slivers.length) this.deepest = this.rows.length;
      this.rows.push(row);
    }
  }

  /**
   * @param {TreeNode} parent
   * @param {Row} row
   */
  placeRuns(parent, row) {
    const { slices, scale } = this;
    const depth = parent.depth + 1;
    const goesOn = (/** @type {number} */ slice) =>
      slices.shared[slice] >= depth &&
      (slices.startNs[slice] - slices.endNs[slice - 1]) * scale <= WIDEST_BRIDGED_GAP;
    for (let first = parent.parts[0], end; first < parent.parts[1]; first = end) {
      end = first + 1;
      while (end < parent.parts[1] && goesOn(end)) end++;
      if ((slices.endNs[end - 1] - slices.startNs[first]) * scale < NARROWEST_RUN) continue;
      if (slices.depthOf[slices.leaf[first]] < depth) continue;
      const parts = [first, end];
      const [from, to] = this.spanOf(parts);
      const key = keysOfSlice(slices, first)[depth - 1];
      const node = { key, depth, parent, cost: this.costOf(parts), parts, children: null };
      row.boxes.push({ node, x: (from - this.span[0]) * scale, width: (to - from) * scale });
    }
  }

  /**
   * Where runs are too short to draw, each column of pixels shows the sample in its middle.
   * @param {number} depth
   * @param {Row} row
   */
  placeSlivers(depth, row) {
    const columns = this.columns.slice();
    for (const { x, width } of row.boxes) columns.fill(null, Math.round(x), Math.round(x + width));
    columns.forEach((keys, x) => {
      if (!keys || keys.length < depth) return;
      const key = keys[depth - 1];
      const last = row.slivers.at(-1);
      if (last?.key === key && last.x + last.width === x) last.width++;
      else row.slivers.push({ key, x, width: 1 });
    });
  }

  /**
   * @param {number[]} parts
   * @param {(sample: number, weight: number) => void} visit as for `forEachSample`
   */
  forEachSampleIn([first, end], visit) {
    const { profile, sample } = this.slices;
    for (let slice = first; slice < end; slice++) {
      const weight = weightWithin(profile.samples, sample[slice], ...this.span);
      if (weight >= 0) visit(sample[slice], weight);
    }
  }

  /** @param {number[]} parts */
  costOf(parts) {
    const { samples, events } = this.slices.profile;
    const cost = noCost();
    this.forEachSampleIn(parts, (i, weight) => {
      cost.after += weight;
      cost.samples++;
      if (events[samples.event[i]].waits) cost.waiting += weight;
    });
    return cost;
  }

  /** @param {TreeNode} node */
  describe(node) {
    const span = node.parent ? this.spanOf(node.parts) : this.span;
    return describeRun(this.selection, node, span, (visit) => this.forEachSampleIn(node.parts, visit));
  }

  /** @param {TreeNode} node */
  zoomTo(node) {
    if (!node.parent) return { span: null, chosen: -1 };
    return { span: this.spanOf(node.parts), chosen: functionOfKey(node.key) };
  }

  /**
   * @param {number} middle
   * @param {number} factor
   * @returns {{span: Span | null}}
   */
  stretch(middle, factor) {
    const { startNs, endNs } = this.selection.profile;
    const half = Math.max(((this.span[1] - this.span[0]) * factor) / 2, 1000);
    const [from, to] = [middle - half, middle + half].map((time) => Math.round(time / 1000) * 1000);
    if (to - from >= endNs - startNs) return { span: null };
    return { span: [Math.max(from, startNs), Math.min(to, endNs)] };
  }

  zoomOut() {
    return this.stretch((this.span[0] + this.span[1]) / 2, CHART_ZOOM);
  }

  /** @param {number} x */
  zoomNear(x) {
    return this.stretch(this.timeAt(x), 1 / CHART_ZOOM ** 2);
  }
}
