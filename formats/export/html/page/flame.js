// The flame graph and the flame chart: scrolling, pointing, zooming and the keyboard.

import { blankCanvas, byId, clamp, byIdAs } from "./dom.js";
import { ROW_HEIGHT, itemAt } from "./flame_layout.js";
import { FlamePainter } from "./flame_painter.js";
import { countOf } from "./format.js";
import { functionOfKey } from "./profile.js";
import { paintRuler } from "./timeline_painter.js";

/**
 * @typedef {import("./flame_layout.js").Box} Box
 * @typedef {import("./flame_layout.js").Layout} Layout
 * @typedef {import("./call_tree.js").TreeNode} TreeNode
 */

const ROWS_AHEAD = 10;

export class Flame {
  /**
   * @param {import("./tooltip.js").Tooltip} tooltip
   * @param {import("./view.js").Update} update
   */
  constructor(tooltip, update) {
    this.tooltip = tooltip;
    this.update = update;
    this.scroller = byId("flame");
    this.canvas = byIdAs("flame-canvas", HTMLCanvasElement);
    this.extent = byId("flame-extent");
    this.marker = byId("flame-marker");
    /** @type {import("./flame_painter.js").PaintState | null} */
    this.paintState = null;
    /** @type {((width: number) => Layout) | null} */
    this.layOut = null;
    /** @type {Layout | null} */
    this.layout = null;
    /** The width that `layout` is for. */
    this.width = 0;
    /** @type {TreeNode | null} the box that the pointer or the keyboard is on */
    this.cursor = null;
    this.touched = false;

    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.scroller.addEventListener("blur", () => this.unmark());
    this.canvas.addEventListener("pointermove", (event) => this.onPointer(event));
    this.canvas.addEventListener("pointerleave", () => this.unmark());
    this.canvas.addEventListener("click", (event) => this.onClick(event));
    document.addEventListener("pointerdown", (event) => {
      this.touched = event.pointerType === "touch";
      if (this.touched) this.unmark();
    });
    new ResizeObserver(() => {
      if (this.width !== this.extent.clientWidth) this.arrange();
      this.paint();
    }).observe(this.scroller);
  }

  /**
   * @param {(width: number) => Layout} layOut the same function as long as the boxes stay where they are
   * @param {import("./flame_painter.js").PaintState} paintState
   */
  show(layOut, paintState) {
    const moved = layOut !== this.layOut;
    this.layOut = layOut;
    this.paintState = paintState;
    if (moved) this.arrange();
    this.paint();
    if (!moved || !this.layout) return;
    const { depth } = this.layout.zoomed;
    const top = depth * ROW_HEIGHT - this.scroller.scrollTop;
    if (top < 0 || top > this.scroller.clientHeight / 2) this.scroller.scrollTop = (depth - 3) * ROW_HEIGHT;
  }

  get rows() {
    return this.layout?.rows ?? [];
  }

  arrange() {
    if (!this.layOut) return;
    this.unmark();
    this.width = this.extent.clientWidth;
    this.layout = this.layOut(this.width);
    this.cursor = this.layout.zoomed;
  }

  paint() {
    if (!this.paintState || !this.layout) return;
    this.layout.reach((this.scroller.scrollTop + this.scroller.clientHeight) / ROW_HEIGHT + ROWS_AHEAD);
    const extent = (this.layout.deepest + 1) * ROW_HEIGHT;
    const height = Math.min(this.scroller.clientHeight, extent);
    this.extent.style.height = `${extent}px`;
    const context = blankCanvas(this.canvas, this.width, height);
    const painter = new FlamePainter(context, this.paintState, this.layout);
    const top = Math.round(this.scroller.scrollTop);
    const end = Math.min(this.rows.length, (top + height) / ROW_HEIGHT);
    for (let depth = Math.max(0, Math.floor(top / ROW_HEIGHT)); depth < end; depth++)
      painter.row(this.rows[depth], depth * ROW_HEIGHT - top);
    if (this.layout.ruler) paintRuler(context, this.layout.ruler, this.width, -top);
  }

  /**
   * @param {Box} box
   * @param {number} x where the tooltip points, in the window
   * @param {number} y
   */
  mark({ node, x: left, width }, x, y) {
    this.cursor = node;
    this.marker.hidden = false;
    this.marker.style.cssText = `left:${left}px; top:${node.depth * ROW_HEIGHT}px; width:${width}px`;
    this.tooltip.show(node, () => this.layout?.describe(node) ?? [], x, y);
  }

  unmark() {
    this.marker.hidden = true;
    this.tooltip.hide();
  }

  /** @param {MouseEvent} event */
  under({ offsetX, offsetY }) {
    const depth = Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT);
    const row = this.rows[depth];
    const narrow = itemAt(row?.dust, offsetX) ?? itemAt(row?.slivers, offsetX);
    return { depth, box: itemAt(row?.boxes, offsetX), narrow };
  }

  /** @param {PointerEvent} event */
  onPointer(event) {
    if (event.pointerType === "touch") return;
    const { box, narrow } = this.under(event);
    this.canvas.style.cursor = box || narrow ? "pointer" : "";
    if (box) return this.mark(box, event.clientX, event.clientY);
    this.unmark();
    if (!narrow || !this.paintState) return;
    const { functions } = this.paintState.selection.profile;
    const words =
      "nodes" in narrow
        ? `${countOf(narrow.nodes.length, "function")} too narrow to draw. Click for the widest.`
        : `${functions[functionOfKey(narrow.key)][0]}, among calls too short to draw. Click to zoom in.`;
    this.tooltip.show(narrow, () => [words], event.clientX, event.clientY);
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const { layout } = this;
    const { depth, box, narrow } = this.under(event);
    if (!layout) return;
    if (box) this.update(layout.zoomTo(box.node));
    else if (narrow) this.update(layout.zoomNear(event.offsetX, depth));
    // A finger cannot point. Its tooltip stays until the next touch, and leaves the graph in sight.
    if (box?.node.parent && this.touched)
      this.tooltip.showAbove(layout.describe(box.node), this.scroller.getBoundingClientRect().top);
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const { cursor, layout } = this;
    if (!layout || !cursor || event.altKey || event.ctrlKey || event.metaKey) return;
    layout.reach(cursor.depth + 1);
    const row = this.rows[cursor.depth]?.boxes ?? [];
    const index = row.findIndex((box) => box.node === cursor);
    /** @type {Record<string, () => TreeNode | null | undefined | void>} */
    const actions = {
      ArrowLeft: () => row[index - 1]?.node,
      ArrowRight: () => row[index + 1]?.node,
      ArrowUp: () => cursor.parent,
      ArrowDown: () => this.rows[cursor.depth + 1]?.boxes.find((box) => box.node.parent === cursor)?.node,
      Home: () => layout.zoomed,
      Enter: () => this.update(layout.zoomTo(cursor)),
      Backspace: () => this.update(layout.zoomOut()),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    this.moveCursor(actions[event.key]() ?? this.cursor);
  }

  /**
   * @param {TreeNode | null} node
   * @returns {Box | undefined}
   */
  boxOf(node) {
    if (!node) return undefined;
    this.layout?.reach(node.depth);
    return this.rows[node.depth]?.boxes.find((box) => box.node === node);
  }

  /**
   * @param {number} id a function
   * @returns {TreeNode | null} its widest box, at any depth
   */
  widestOf(id) {
    this.layout?.reach(Infinity);
    const boxes = this.rows.flatMap((row) => row.boxes.filter(({ node }) => functionOfKey(node.key) === id));
    return boxes.sort((a, b) => b.width - a.width)[0]?.node ?? null;
  }

  /** @param {TreeNode | null} node */
  moveCursor(node) {
    const box = this.boxOf(node) ?? this.rows[0].boxes[0];
    const { scroller } = this;
    const top = box.node.depth * ROW_HEIGHT;
    scroller.scrollTop = clamp(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight, top);
    const corner = scroller.getBoundingClientRect();
    this.mark(box, corner.left + box.x, corner.top + top - scroller.scrollTop + ROW_HEIGHT / 2);
  }
}
