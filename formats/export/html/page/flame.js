// The flame graph: scrolling, pointing, zooming and the keyboard.

import { pathTo } from "./call_tree.js";
import { describeNode } from "./details.js";
import { blankCanvas, byId, clamp, byIdAs } from "./dom.js";
import { FlameLayout, ROW_HEIGHT, itemAt } from "./flame_layout.js";
import { FlamePainter } from "./flame_painter.js";
import { countOf } from "./format.js";
import { functionOfKey } from "./profile.js";

/**
 * @typedef {import("./flame_layout.js").Box} Box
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
    /** @type {FlameLayout | null} */
    this.layout = null;
    /** @type {TreeNode | null} the box that the pointer or the keyboard is on */
    this.cursor = null;

    this.scroller.addEventListener("scroll", () => this.paint());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.scroller.addEventListener("blur", () => this.unmark());
    this.canvas.addEventListener("pointermove", (event) => this.onPointer(event));
    this.canvas.addEventListener("pointerleave", () => this.unmark());
    this.canvas.addEventListener("click", (event) => this.onClick(event));
    new ResizeObserver(() => this.arrange()).observe(this.scroller);
  }

  /** @param {import("./flame_painter.js").PaintState} paintState */
  show(paintState) {
    const moved = paintState.zoomed !== this.paintState?.zoomed;
    this.paintState = paintState;
    if (!moved) return this.paint();
    this.cursor = paintState.zoomed;
    this.arrange();
    const top = paintState.zoomed.depth * ROW_HEIGHT - this.scroller.scrollTop;
    if (top < 0 || top > this.scroller.clientHeight / 2)
      this.scroller.scrollTop = (paintState.zoomed.depth - 3) * ROW_HEIGHT;
  }

  get rows() {
    return this.layout?.rows ?? [];
  }

  arrange() {
    if (!this.paintState) return;
    this.unmark();
    this.layout = new FlameLayout(this.paintState.tree, this.paintState.zoomed, this.extent.clientWidth);
    this.paint();
  }

  paint() {
    if (!this.paintState || !this.layout) return;
    this.layout.reach((this.scroller.scrollTop + this.scroller.clientHeight) / ROW_HEIGHT + ROWS_AHEAD);
    const extent = (this.layout.deepest + 1) * ROW_HEIGHT;
    const height = Math.min(this.scroller.clientHeight, extent);
    this.extent.style.height = `${extent}px`;
    const painter = new FlamePainter(
      blankCanvas(this.canvas, this.extent.clientWidth, height),
      this.paintState,
    );
    const top = Math.round(this.scroller.scrollTop);
    const end = Math.min(this.rows.length, (top + height) / ROW_HEIGHT);
    for (let depth = Math.max(0, Math.floor(top / ROW_HEIGHT)); depth < end; depth++)
      painter.row(this.rows[depth], depth * ROW_HEIGHT - top);
  }

  /**
   * @param {Box} box
   * @param {number} x where the tooltip points, in the window
   * @param {number} y
   */
  mark(box, x, y) {
    if (!this.paintState) return;
    const { tree } = this.paintState;
    this.cursor = box.node;
    this.marker.hidden = false;
    this.marker.style.cssText = `left:${box.x}px; top:${box.node.depth * ROW_HEIGHT}px; width:${box.width}px`;
    this.tooltip.show(box.node, () => describeNode(tree, box.node), x, y);
  }

  unmark() {
    this.marker.hidden = true;
    this.tooltip.hide();
  }

  /** @param {MouseEvent} event */
  under(event) {
    const row = this.rows[Math.floor((event.offsetY + this.scroller.scrollTop) / ROW_HEIGHT)];
    return { box: itemAt(row?.boxes, event.offsetX), dust: itemAt(row?.dust, event.offsetX) };
  }

  /** @param {PointerEvent} event */
  onPointer(event) {
    const { box, dust } = this.under(event);
    this.canvas.style.cursor = box || dust ? "pointer" : "";
    if (box) return this.mark(box, event.clientX, event.clientY);
    this.unmark();
    if (!dust) return;
    const words = `${countOf(dust.nodes.length, "function")} too narrow to draw. Click for the widest.`;
    this.tooltip.show(dust, () => [words], event.clientX, event.clientY);
  }

  /** @param {MouseEvent} event */
  onClick(event) {
    const { box, dust } = this.under(event);
    const node = box?.node ?? dust?.nodes[0];
    if (node) this.zoomTo(node);
  }

  /** @param {TreeNode} node */
  zoomTo(node) {
    this.update({ zoom: pathTo(node), chosen: node.parent ? functionOfKey(node.key) : -1 });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    if (!this.paintState || !this.cursor || event.altKey || event.ctrlKey || event.metaKey) return;
    const { cursor } = this;
    const { zoomed } = this.paintState;
    this.layout?.reach(cursor.depth + 1);
    const row = this.rows[cursor.depth]?.boxes ?? [];
    const index = row.findIndex((box) => box.node === cursor);
    /** @type {Record<string, () => TreeNode | null | undefined | void>} */
    const actions = {
      ArrowLeft: () => row[index - 1]?.node,
      ArrowRight: () => row[index + 1]?.node,
      ArrowUp: () => cursor.parent,
      ArrowDown: () => this.rows[cursor.depth + 1]?.boxes.find((box) => box.node.parent === cursor)?.node,
      Home: () => zoomed,
      Enter: () => this.zoomTo(cursor),
      Backspace: () => this.zoomTo(zoomed.parent ?? zoomed),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    this.moveCursor(actions[event.key]() ?? this.cursor);
  }

  /** @param {TreeNode} node */
  moveCursor(node) {
    const box =
      this.rows[node.depth]?.boxes.find((candidate) => candidate.node === node) ?? this.rows[0].boxes[0];
    const { scroller } = this;
    const top = box.node.depth * ROW_HEIGHT;
    scroller.scrollTop = clamp(scroller.scrollTop, top + ROW_HEIGHT - scroller.clientHeight, top);
    const corner = scroller.getBoundingClientRect();
    this.mark(box, corner.left + box.x, corner.top + top - scroller.scrollTop + ROW_HEIGHT / 2);
  }
}
