// The samples that the pickers and the timeline select, summed by stack. All else is drawn from this.

import { Field, addCost, noCost, zeroSums } from "./cost.js";
import { Judge } from "./noise.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./view.js").Span} Span
 *
 * @typedef {object} Activity what the pickers select
 * @property {Profile} profile
 * @property {import("./events.js").EventChoice} event
 * @property {Uint8Array} picked 1 for each thread to count
 *
 * @typedef {object} Selected
 * @property {Span | null} span
 * @property {string} unit
 * @property {import("./cost.js").Sums} sums for each stack, and for the end, the cost of the stacks before it
 * @property {import("./cost.js").Cost} total
 * @property {Judge | null} judge in a comparison
 *
 * @typedef {Activity & Selected} Selection
 */

/**
 * @param {Profile["samples"]} samples
 * @param {number} i
 * @param {number} from
 * @param {number} to
 * @returns {number} the sample's weight in that span, where a wait is split; -1 if it is outside
 */
export function weightWithin({ timeNs, lengthNs, weight }, i, from, to) {
  const [start, end] = [timeNs[i], timeNs[i] + lengthNs[i]];
  if (start >= to || (start < from && end <= from)) return -1;
  if (start >= from && end <= to) return weight[i];
  return (Math.min(end, to) - Math.max(start, from)) * (weight[i] / lengthNs[i]);
}

/**
 * @param {Activity} activity
 * @param {Span | null} span
 * @param {(sample: number, weight: number) => void} visit
 */
export function forEachSample({ profile: { samples }, event, picked }, span, visit) {
  const [from, to] = span ?? [-Infinity, Infinity];
  for (let i = 0; i < samples.count; i++) {
    if (!event.counts[samples.event[i]] || !picked[samples.thread[i]]) continue;
    const weight = weightWithin(samples, i, from, to);
    if (weight >= 0) visit(i, weight);
  }
}

/**
 * What a run's weights are multiplied by. A rate is of the selected time, not of the whole recording.
 * @param {Profile} profile
 * @param {import("./profile.js").Run} run
 * @param {Span | null} span
 */
function scaleOf({ per }, { scale, startNs, endNs }, span) {
  if (!per || !span) return scale;
  const selectedNs = Math.min(span[1], endNs) - Math.max(span[0], startNs);
  return selectedNs > 0 ? (scale * (endNs - startNs)) / selectedNs : 0;
}

/**
 * @param {Selection} selection
 * @param {number[]} scales
 * @returns {number} the variance of a typical sample
 */
function addComparedSamples(selection, scales) {
  const { samples, threads, runs, events, sides } = selection.profile;
  const { values, width } = selection.sums;
  const wholes = sides.map((_, side) => ({
    runs: runs.filter((run) => run.side === side).length,
    samples: 0,
    variance: 0,
  }));
  // Waits are timed, not sampled. With one run a side, their number is the only gauge of noise.
  const waitsAreExact = wholes.every((whole) => whole.runs > 1);
  forEachSample(selection, selection.span, (i, weight) => {
    const { run } = threads[samples.thread[i]];
    const { side } = runs[run];
    const row = (samples.stack[i] + 1) * width;
    const isExact = waitsAreExact && events[samples.event[i]].waits;
    // An allocation taken with chance p has the weight size / p. If that is its size, it is exact.
    const variance = isExact ? 0 : weight * Math.max(weight - samples.detail[i], 0);
    values[row + (side ? Field.AFTER : Field.BEFORE)] += (weight * scales[run]) / wholes[side].runs;
    values[row + Field.SAMPLES]++;
    values[row + Field.VARIANCES + side] += variance * scales[run] ** 2;
    values[row + Field.RUNS + run] += weight;
    wholes[side].samples++;
    wholes[side].variance += variance;
  });
  return Math.max(...wholes.map((whole) => whole.variance / (whole.samples || 1)));
}

/** @param {Selection} selection */
function addSamples(selection) {
  const { samples, events } = selection.profile;
  const { values, width } = selection.sums;
  forEachSample(selection, selection.span, (i, weight) => {
    const row = (samples.stack[i] + 1) * width;
    values[row + Field.AFTER] += weight;
    values[row + Field.SAMPLES]++;
    if (events[samples.event[i]].waits) values[row + Field.WAITING] += weight;
  });
}

/**
 * @param {Activity} activity
 * @param {Span | null} span
 * @returns {Selection}
 */
export function selectSamples(activity, span) {
  const { profile, event } = activity;
  const { stackCount } = profile.stacks;
  const sums = zeroSums(
    stackCount + 1,
    profile.differential ? Field.RUNS + profile.runs.length : Field.BEFORE,
  );
  /** @type {Selection} */
  const selection = { ...activity, span, unit: event.unit, sums, total: noCost(), judge: null };
  const scales = profile.runs.map((run) => scaleOf(profile, run, span));
  let typicalVariance = 0;
  if (profile.differential) typicalVariance = addComparedSamples(selection, scales);
  else addSamples(selection);
  for (let i = sums.width; i < sums.values.length; i++) sums.values[i] += sums.values[i - sums.width];
  if (profile.differential) selection.judge = new Judge(selection, scales, typicalVariance);
  addCost(selection.total, sums, 0, stackCount);
  return selection;
}
