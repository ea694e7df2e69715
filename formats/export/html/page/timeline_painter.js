// Draws cost over time: a lane for each side, the gaps in the recording, and a ruler.

import { themeValue } from "./dom.js";
import { busyPartOf } from "./events.js";
import { forEachSample } from "./selection.js";

/** @typedef {import("./selection.js").Activity} Activity */

const BAR_PITCH = 4;
const RULER_HEIGHT = 15;
/** Narrower bars would show the sampling period and not the program. */
const SHORTEST_BAR_NS = 4e6;

/**
 * @param {Activity} activity
 * @param {import("./view.js").Span} span
 * @param {number} count
 * @returns {Float64Array[]} for each side, the cost in each of `count` equal parts of the span
 */
export function costOverTime(activity, span, count) {
  const { samples, threads, runs, sides } = activity.profile;
  const barNs = (span[1] - span[0]) / count;
  const lanes = sides.map(() => new Float64Array(count));
  const runsOnSide = sides.map((_, side) => runs.filter((run) => run.side === side).length);
  forEachSample(activity, span, (i, weight) => {
    const { side, scale } = runs[threads[samples.thread[i]].run];
    const time = Math.max(samples.timeNs[i] - span[0], 0);
    let bar = Math.floor(time / barNs);
    const weightPerNs = samples.weight[i] / samples.lengthNs[i];
    let room = samples.lengthNs[i] ? ((bar + 1) * barNs - time) * weightPerNs : weight;
    for (let left = weight; left > 0 && bar < count; left -= room, room = barNs * weightPerNs)
      lanes[side][bar++] += (Math.min(left, room) * scale) / runsOnSide[side];
  });
  return lanes;
}

/**
 * @param {number} least
 * @returns {number} the first round number from there on
 */
export function rulerStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("./view.js").Span} span
 * @param {number} width
 * @param {number} y
 */
export function paintRuler(context, [startNs, endNs], width, y) {
  context.font = `10.5px ${themeValue("--font")}`;
  const step = rulerStep(Math.max(((endNs - startNs) * 90) / width, 1000));
  context.fillStyle = themeValue("--faint");
  for (let time = Math.ceil(startNs / step) * step; time < endNs; time += step) {
    const x = Math.round(((time - startNs) / (endNs - startNs)) * width);
    context.fillRect(x, y, 1, 4);
    if (x < width - 40) context.fillText(`${time / 1e9} s`, x + 3, y + 12);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Activity} activity
 * @param {number} width
 * @param {number} height
 */
export function paintTimeline(context, activity, width, height) {
  const { profile } = activity;
  const lengthNs = profile.endNs - profile.startNs;
  const count = Math.ceil(Math.min(width / BAR_PITCH, lengthNs / SHORTEST_BAR_NS));
  const lanes = costOverTime(activity, [profile.startNs, profile.endNs], count);
  const event = busyPartOf(profile, activity.event);
  const running =
    event === activity.event
      ? null
      : costOverTime({ ...activity, event }, [profile.startNs, profile.endNs], count);
  const laneHeight = (height - RULER_HEIGHT) / lanes.length;
  const highest = Math.max(...lanes.map((lane) => Math.max(...lane))) || 1;
  context.font = `10.5px ${themeValue("--font")}`;

  for (const [side, lane] of lanes.entries()) {
    /** @type {(costs: Float64Array, colour: string) => void} */
    const paintBars = (costs, colour) => {
      context.fillStyle = themeValue(colour);
      costs.forEach((cost, bar) => {
        const barHeight = cost && Math.max(1, (cost / highest) * (laneHeight - 2));
        context.fillRect(
          (bar * width) / count,
          (side + 1) * laneHeight - barHeight,
          width / count - 0.7,
          barHeight,
        );
      });
    };
    if (running) paintBars(lane, "--waiting");
    paintBars(running?.[side] ?? lane, "--activity");
    context.fillStyle = themeValue("--text");
    if (profile.differential) context.fillText(side ? "after" : "before", 4, side * laneHeight + 13);
  }
  context.fillStyle = themeValue("--gap");
  for (const { side, gaps } of profile.runs) {
    for (const gap of gaps) {
      const gapWidth = Math.max(2, ((gap.endNs - gap.startNs) / lengthNs) * width);
      context.fillRect(
        ((gap.startNs - profile.startNs) / lengthNs) * width,
        side * laneHeight,
        gapWidth,
        laneHeight,
      );
    }
  }
  paintRuler(context, [profile.startNs, profile.endNs], width, height - RULER_HEIGHT);
}
