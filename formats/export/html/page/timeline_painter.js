// Draws cost over time: a lane for each side, the gaps in the recording, and a ruler.

import { themeValue } from "./dom.js";
import { sidesOfThreads } from "./selection.js";

/** @typedef {import("./selection.js").Activity} Activity */

const BAR_PITCH = 4;
const RULER_HEIGHT = 15;
/** Narrower bars would show the sampling period and not the program. */
const SHORTEST_BAR_NS = 4e6;

/**
 * @param {Activity} activity
 * @param {number} count
 * @returns {Float64Array[]} for each side, the cost in each of `count` equal spans
 */
function costOverTime({ profile, event, picked }, count) {
  const { samples, startNs, endNs } = profile;
  const barNs = (endNs - startNs) / count;
  const sides = sidesOfThreads(profile);
  const waits = profile.events[event]?.waits;
  const lanes = profile.sides.map(() => new Float64Array(count));
  for (let i = 0; i < samples.count; i++) {
    if (samples.event[i] !== event || !picked[samples.thread[i]]) continue;
    const side = sides[samples.thread[i]];
    const time = samples.timeNs[i] - startNs;
    let bar = Math.floor(time / barNs);
    let left = samples.weight[i];
    for (let room = waits ? (bar + 1) * barNs - time : left; left > 0 && bar < count; room = barNs) {
      lanes[side][bar++] += Math.min(left, room) * profile.sides[side].scale;
      left -= room;
    }
  }
  return lanes;
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {import("./profile.js").Profile} profile
 * @param {number} width
 * @param {number} y
 */
function paintRuler(context, { startNs, endNs }, width, y) {
  const least = Math.max(((endNs - startNs) * 90) / width, 1000);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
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
  const lanes = costOverTime(activity, count);
  const laneHeight = (height - RULER_HEIGHT) / lanes.length;
  const highest = Math.max(...lanes.map((lane) => Math.max(...lane))) || 1;
  context.font = `10.5px ${themeValue("--font")}`;

  for (const [side, lane] of lanes.entries()) {
    context.fillStyle = themeValue("--activity");
    lane.forEach((cost, bar) => {
      const barHeight = cost && Math.max(1, (cost / highest) * (laneHeight - 2));
      context.fillRect(
        (bar * width) / count,
        (side + 1) * laneHeight - barHeight,
        width / count - 0.7,
        barHeight,
      );
    });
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
  paintRuler(context, profile, width, height - RULER_HEIGHT);
}
