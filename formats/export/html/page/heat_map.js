// The heat map: a column for each second, which runs from top to bottom. What recurs within seconds shows
// as a pattern here, where the timeline's bars are too coarse. A span is picked from one cell to another.

import { blankCanvas, byId, byIdAs, clamp, themeValue } from "./dom.js";
import { busyPartOf } from "./events.js";
import { formatWeight } from "./format.js";
import { costOverTime, rulerStep } from "./timeline_painter.js";

const CELLS_A_SECOND = 50;
const CELL_NS = 1e9 / CELLS_A_SECOND;
const CELL_HEIGHT = 3;
const NARROWEST_SECOND = 4;
const MAP_HEIGHT = CELLS_A_SECOND * CELL_HEIGHT;
const AXIS = { width: 44, height: 15 };

/** Cells are numbered in time order. Only the seconds in sight are summed and drawn. */
export class HeatMap {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./tooltip.js").Tooltip} tooltip
   * @param {import("./view.js").Update} update
   */
  constructor(profile, tooltip, update) {
    this.tooltip = tooltip;
    this.update = update;
    this.scroller = byId("heat-map");
    this.canvas = byIdAs("heat-canvas", HTMLCanvasElement);
    this.firstSecond = Math.floor(profile.startNs / 1e9);
    this.seconds = Math.max(1, Math.ceil(profile.endNs / 1e9) - this.firstSecond);
    /** @type {import("./selection.js").Activity | null} */
    this.activity = null;
    /** @type {import("./view.js").Span | null} */
    this.span = null;
    /** @type {number | null} the cell where a drag began */
    this.anchor = null;
    /** The seconds in sight, counted from the first, and the cost of their cells. */
    this.sight = { first: 0, pitch: NARROWEST_SECOND, costs: new Float64Array() };

    this.canvas.addEventListener("pointerdown", (event) => this.startDrag(event));
    this.canvas.addEventListener("pointermove", (event) => this.onPointer(event));
    this.canvas.addEventListener("pointerup", (event) => this.endDrag(event));
    this.canvas.addEventListener("pointercancel", () => {
      this.anchor = null;
      this.paint(this.span);
    });
    this.canvas.addEventListener("pointerleave", () => tooltip.hide());
    this.scroller.addEventListener("keydown", (event) => this.onKey(event));
    this.scroller.addEventListener("scroll", () => this.sum());
    new ResizeObserver(() => this.sum()).observe(this.scroller);
  }

  /**
   * @param {import("./selection.js").Activity} activity
   * @param {import("./view.js").Span | null} span
   */
  show(activity, span) {
    const isNew = activity !== this.activity;
    this.activity = activity;
    this.span = span;
    if (isNew) this.sum();
    else this.paint(span);
  }

  sum() {
    const room = this.scroller.clientWidth - AXIS.width;
    if (!this.activity || room <= 0) return;
    const pitch = Math.max(room / this.seconds, NARROWEST_SECOND);
    const count = Math.min(this.seconds, Math.max(1, Math.round(room / pitch)));
    const first = clamp(Math.round(this.scroller.scrollLeft / pitch), 0, this.seconds - count);
    const fromNs = (this.firstSecond + first) * 1e9;
    const event = busyPartOf(this.activity.profile, this.activity.event);
    const lanes = costOverTime(
      { ...this.activity, event },
      [fromNs, fromNs + count * 1e9],
      count * CELLS_A_SECOND,
    );
    const costs = lanes[0].map((_, cell) => lanes.reduce((sum, lane) => sum + lane[cell], 0));
    byId("heat-extent").style.width = `${Math.floor(AXIS.width + this.seconds * pitch)}px`;
    this.sight = { first, pitch, costs };
    this.paint(this.span);
  }

  /** @param {number} cell */
  timeOf(cell) {
    return this.firstSecond * 1e9 + cell * CELL_NS;
  }

  /** @param {import("./view.js").Span | null} span to leave unveiled */
  paint(span) {
    const width = this.scroller.clientWidth;
    if (!width) return;
    const { first, pitch, costs } = this.sight;
    const context = blankCanvas(this.canvas, width, MAP_HEIGHT + AXIS.height);
    this.canvas.style.width = `${width}px`;
    const highest = costs.reduce((most, cost) => Math.max(most, cost), 0);
    const [hot, cold, picked] = ["--accent", "--panel", "--picked"].map(themeValue);
    costs.forEach((cost, cell) => {
      const time = this.timeOf(first * CELLS_A_SECOND + cell);
      const isPicked = span && time + CELL_NS > span[0] && time < span[1];
      const x = Math.round(AXIS.width + Math.floor(cell / CELLS_A_SECOND) * pitch);
      const y = (cell % CELLS_A_SECOND) * CELL_HEIGHT;
      const cellWidth = Math.floor(pitch) - Number(pitch > 8);
      context.globalAlpha = cost || isPicked ? 0.15 + (0.85 * cost) / (highest || 1) : 1;
      context.fillStyle = cost ? hot : cold;
      if (isPicked) context.fillStyle = picked;
      context.fillRect(x, y, cellWidth, CELL_HEIGHT);
    });
    context.globalAlpha = 1;
    this.paintAxes(context, width);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {number} width
   */
  paintAxes(context, width) {
    const { first, pitch } = this.sight;
    context.font = `10.5px ${themeValue("--font")}`;
    context.fillStyle = themeValue("--faint");
    for (const share of [0, 0.25, 0.5, 0.75]) context.fillText(`+${share} s`, 0, share * MAP_HEIGHT + 9);
    const step = rulerStep(Math.max(1, 60 / pitch));
    const start = this.firstSecond + first;
    const end = start + Math.min(this.seconds, (width - AXIS.width - 24) / pitch);
    for (let second = Math.ceil(start / step) * step; second < end; second += step)
      context.fillText(`${second} s`, AXIS.width + (second - start) * pitch, MAP_HEIGHT + 12);
  }

  /** @param {PointerEvent} event */
  cellAt({ offsetX, offsetY }) {
    const { first, pitch, costs } = this.sight;
    const column = clamp(Math.floor((offsetX - AXIS.width) / pitch), 0, costs.length / CELLS_A_SECOND - 1);
    return (
      (first + column) * CELLS_A_SECOND + clamp(Math.floor(offsetY / CELL_HEIGHT), 0, CELLS_A_SECOND - 1)
    );
  }

  /**
   * @param {number} one
   * @param {number} other
   * @returns {import("./view.js").Span} both cells, and those between
   */
  spanOfCells(one, other) {
    return [this.timeOf(Math.min(one, other)), this.timeOf(Math.max(one, other) + 1)];
  }

  /** @param {PointerEvent} event */
  startDrag(event) {
    if (event.button !== 0) return;
    this.anchor = this.cellAt(event);
    if (event.shiftKey && this.span) this.anchor = Math.floor((this.span[0] - this.timeOf(0)) / CELL_NS);
    this.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  onPointer(event) {
    if (!this.activity) return;
    const cell = this.cellAt(event);
    const span = this.spanOfCells(this.anchor ?? cell, cell);
    const cost = this.sight.costs[cell - this.sight.first * CELLS_A_SECOND];
    let words = `${span[0] / 1e9} to ${span[1] / 1e9} s`;
    const { profile, event: shown } = this.activity;
    const remark = busyPartOf(profile, shown) === shown ? "" : " on a CPU";
    if (this.anchor === null) words += ` · ${formatWeight(cost, shown.unit)}${remark}`;
    else if (words !== this.tooltip.subject) this.paint(span);
    this.tooltip.show(words, () => [words], event.clientX, event.clientY);
  }

  /** @param {PointerEvent} event */
  endDrag(event) {
    if (this.anchor === null) return;
    const span = this.spanOfCells(this.anchor, this.cellAt(event));
    this.anchor = null;
    this.update({ span });
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const cells = { ArrowUp: -1, ArrowDown: 1, ArrowLeft: -CELLS_A_SECOND, ArrowRight: CELLS_A_SECOND }[
      event.key
    ];
    if (!cells || event.altKey) return;
    event.preventDefault();
    if (!this.span) return this.update({ span: this.spanOfCells(0, 0) }, "moving a span");
    const [from, to] = this.span;
    const earliest = event.shiftKey ? from + CELL_NS - to : this.timeOf(0) - from;
    const shift = clamp(cells * CELL_NS, earliest, this.timeOf(this.seconds * CELLS_A_SECOND) - to);
    this.update({ span: [event.shiftKey ? from : from + shift, to + shift] }, "moving a span");
    const x = ((to + shift - this.timeOf(0)) / 1e9) * this.sight.pitch;
    const { scroller } = this;
    scroller.scrollLeft = clamp(
      scroller.scrollLeft,
      x + 2 * AXIS.width - scroller.clientWidth,
      x - AXIS.width,
    );
  }
}
