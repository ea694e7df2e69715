// The samples that the pickers and the timeline select, summed by stack. All else is drawn from this.

import { Field, SUM_FIELDS, addCost, noCost } from "./cost.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 *
 * @typedef {object} Activity what the pickers select
 * @property {Profile} profile
 * @property {number} event
 * @property {Uint8Array} picked 1 for each thread to count
 *
 * @typedef {object} Selection
 * @property {Profile} profile
 * @property {string} unit
 * @property {Float64Array} sums for each stack, and for the end, the cost of the stacks before it
 * @property {import("./cost.js").Cost} total
 */

/**
 * @param {Profile} profile
 * @returns {number[]} the side of each thread
 */
export const sidesOfThreads = (profile) => profile.threads.map((thread) => profile.runs[thread.run].side);

/**
 * A rate is of the selected time, not of the whole recording.
 * @param {Profile} profile
 * @param {number} side
 * @param {[number, number] | null} span
 */
function scaleOf({ sides, runs, per, startNs, endNs }, side, span) {
  if (!per || !span) return sides[side].scale;
  const recorded = (/** @type {number} */ from, /** @type {number} */ to) =>
    runs
      .filter((run) => run.side === side)
      .reduce(
        (sum, run) => sum + Math.max(0, Math.min(to, endNs, run.durationNs) - Math.max(from, startNs)),
        0,
      );
  return (sides[side].scale * recorded(startNs, endNs)) / (recorded(...span) || 1);
}

/**
 * @param {Activity} activity
 * @param {[number, number] | null} span
 * @returns {Selection}
 */
export function selectSamples({ profile, event, picked }, span) {
  const { samples } = profile;
  const { unit = "", waits = false } = profile.events[event] ?? {};
  const [from, to] = span ?? [-Infinity, Infinity];
  const sides = sidesOfThreads(profile);
  const scales = profile.sides.map((_, side) => scaleOf(profile, side, span));
  const sums = new Float64Array((profile.stacks.stackCount + 1) * SUM_FIELDS);
  for (let i = 0; i < samples.count; i++) {
    if (samples.event[i] !== event || !picked[samples.thread[i]]) continue;
    const time = samples.timeNs[i];
    let weight = samples.weight[i];
    if (time >= to || (time < from && !(waits && time + weight > from))) continue;
    if (waits) weight = Math.min(time + weight, to) - Math.max(time, from);
    const side = sides[samples.thread[i]];
    const row = (samples.stack[i] + 1) * SUM_FIELDS;
    weight *= scales[side];
    sums[row + (profile.differential && side === 0 ? Field.BEFORE : Field.AFTER)] += weight;
    sums[row + Field.VARIANCE] += weight * weight;
    sums[row + Field.SAMPLES]++;
  }
  for (let i = SUM_FIELDS; i < sums.length; i++) sums[i] += sums[i - SUM_FIELDS];
  const total = noCost();
  addCost(total, sums, 0, profile.stacks.stackCount);
  return { profile, unit, sums, total };
}
