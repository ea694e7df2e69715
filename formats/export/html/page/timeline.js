// The timeline, and the choice of a span on it: by dragging or by keys.

import { blankCanvas, byId, clamp, byIdAs } from "./dom.js";
import { paintTimeline } from "./timeline_painter.js";

const TIMELINE_HEIGHT = 54;
const SHORTEST_DRAG = 3;
const KEY_STEPS = 50;

/** @type {(from: number, to: number) => [number, number] | null} */
const spanBetween = (from, to) => (from === to ? null : [Math.min(from, to), Math.max(from, to)]);

export class Timeline {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./tooltip.js").Tooltip} tooltip
   * @param {import("./span_fields.js").SpanFields} fields
   * @param {import("./view.js").Update} update
   */
  constructor(profile, tooltip, fields, update) {
    this.fields = fields;
    this.profile = profile;
    this.tooltip = tooltip;
    this.update = update;
    this.strip = byId("timeline");
    /** @type {import("./selection.js").Activity | null} */
    this.activity = null;
    /** @type {[number, number] | null} */
    this.span = null;
    /** @type {number | null} where a drag began */
    this.anchorX = null;
    /** Chosen times are round numbers, a little finer than a pixel. */
    this.grainNs = Math.max(1000, 10 ** Math.floor(Math.log10((profile.endNs - profile.startNs) / 1000)));

    this.strip.addEventListener("pointerdown", (event) => this.startDrag(event));
    this.strip.addEventListener("pointermove", (event) => this.onPointer(event));
    this.strip.addEventListener("pointerup", (event) => this.endDrag(event));
    this.strip.addEventListener("pointercancel", () => {
      this.anchorX = null;
      this.shade(this.span);
    });
    this.strip.addEventListener("pointerleave", () => tooltip.hide());
    this.strip.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.paint()).observe(this.strip);
  }

  /** @param {import("./selection.js").Activity} activity */
  showActivity(activity) {
    this.activity = activity;
    this.paint();
  }

  paint() {
    const width = this.strip.clientWidth;
    if (!this.activity || !width) return;
    const context = blankCanvas(byIdAs("timeline-canvas", HTMLCanvasElement), width, TIMELINE_HEIGHT);
    paintTimeline(context, this.activity, width, TIMELINE_HEIGHT);
  }

  /** @param {[number, number] | null} span */
  showSpan(span) {
    this.span = span;
    this.shade(span);
  }

  /** @param {[number, number] | null} span */
  shade(span) {
    const { startNs, endNs } = this.profile;
    const percent = (/** @type {number} */ time) =>
      clamp(((time - startNs) / (endNs - startNs)) * 100, 0, 100);
    const shade = byId("timeline-span");
    shade.hidden = !span;
    if (span) shade.style.cssText = `left:${percent(span[0])}%; right:${100 - percent(span[1])}%`;
    this.fields.show(span);
  }

  /** @param {number} time */
  rounded(time) {
    return Math.round(time / this.grainNs) * this.grainNs;
  }

  /** @param {number} x in the window */
  timeAt(x) {
    const { startNs, endNs } = this.profile;
    const { left, width } = this.strip.getBoundingClientRect();
    const share = clamp((x - left) / width, 0, 1);
    const slack = share === 1 ? this.grainNs / 2 : share === 0 && startNs ? -this.grainNs / 2 : 0;
    return this.rounded(startNs + share * (endNs - startNs) + slack);
  }

  /**
   * @param {number} from
   * @param {number} to
   * @param {string} [gesture]
   */
  choose(from, to, gesture) {
    this.update({ span: spanBetween(from, to) }, gesture);
  }

  /** @param {PointerEvent} event */
  startDrag(event) {
    if (event.button !== 0) return;
    this.anchorX = event.clientX;
    this.strip.setPointerCapture(event.pointerId);
    this.tooltip.hide();
  }

  /** @param {PointerEvent} event */
  onPointer(event) {
    const time = this.timeAt(event.clientX);
    if (this.anchorX === null)
      return this.tooltip.show(time, () => [this.describe(time)], event.clientX, event.clientY);
    // Selecting walks every stack, which is too slow to follow the pointer. It waits for the release.
    this.shade(spanBetween(this.timeAt(this.anchorX), time));
  }

  /** @param {PointerEvent} event */
  endDrag(event) {
    if (this.anchorX === null) return;
    const dragged = Math.abs(event.clientX - this.anchorX) >= SHORTEST_DRAG;
    this.choose(this.timeAt(dragged ? this.anchorX : event.clientX), this.timeAt(event.clientX));
    this.anchorX = null;
    this.shade(this.span);
  }

  /** @param {number} time */
  describe(time) {
    const { startNs, endNs, runs } = this.profile;
    const slack = (2 * (endNs - startNs)) / this.strip.clientWidth;
    const gap = runs
      .flatMap((run) => run.gaps)
      .find((g) => time >= g.startNs - slack && time <= g.endNs + slack);
    return `${time / 1e9} s · ${gap ? `samples are missing here (${gap.reason})` : "drag to select a span"}`;
  }

  /** @param {KeyboardEvent} event */
  onKey(event) {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!direction || event.altKey) return;
    event.preventDefault();
    const { startNs, endNs } = this.profile;
    const step = Math.max(this.rounded((endNs - startNs) / KEY_STEPS), this.grainNs);
    if (!this.span) return this.choose(startNs, startNs + 5 * step, "moving a span");
    const [from, to] = this.span;
    const shift = clamp(
      direction * step,
      event.shiftKey ? from + this.grainNs - to : startNs - from,
      endNs - to,
    );
    this.choose(event.shiftKey ? from : from + shift, to + shift, "moving a span");
  }
}
