// One thread's samples in time order, for the flame chart. Each sample is a slice of time, and a box
// is a run of slices that have the same callers.

import { forEachSample } from "./selection.js";

/**
 * @typedef {object} Slices sorted, and none overlaps the next
 * @property {import("./profile.js").Profile} profile
 * @property {Int32Array} sample
 * @property {Float64Array} startNs
 * @property {Float64Array} endNs
 * @property {Int32Array} leaf the point of the stack tree
 * @property {Int32Array} shared how many outer frames it has in common with the slice before
 * @property {Int32Array} depthOf each point
 */

/** What a sample covers at most, if its weight is no time. */
const NOMINAL_SLICE_NS = 1e6;

/**
 * Points differ by line, so this compares keys.
 * @param {import("./stack_tree.js").StackTree} stacks
 * @param {Int32Array} depthOf
 * @param {number} a
 * @param {number} b
 */
function sharedDepth({ parent, key }, depthOf, a, b) {
  while (depthOf[a] > depthOf[b]) a = parent[a];
  while (depthOf[b] > depthOf[a]) b = parent[b];
  let shared = depthOf[a];
  for (; a !== b; a = parent[a], b = parent[b]) if (key[a] !== key[b]) shared = depthOf[a] - 1;
  return shared;
}

/**
 * @param {import("./selection.js").Activity} activity of one thread
 * @returns {Slices}
 */
export function sliceSamples(activity) {
  const { profile, event } = activity;
  const { samples, stacks, events } = profile;
  const depthOf = new Int32Array(stacks.pointCount);
  for (let point = 1; point < stacks.pointCount; point++) depthOf[point] = depthOf[stacks.parent[point]] + 1;

  /** @type {number[]} */
  const order = [];
  forEachSample(activity, null, (i) => order.push(i));
  const sample = Int32Array.from(order.sort((a, b) => samples.timeNs[a] - samples.timeNs[b]));
  const startNs = Float64Array.from(sample, (i) => samples.timeNs[i]);
  const leaf = sample.map((i) => stacks.leaf[samples.stack[i]]);
  const endNs = new Float64Array(sample.length);
  const shared = new Int32Array(sample.length);
  sample.forEach((i, slice) => {
    const length =
      samples.lengthNs[i] || (event.unit === "nanoseconds" ? samples.weight[i] : NOMINAL_SLICE_NS);
    // Samples do not come exactly a period apart, and times are rounded to microseconds.
    const reach = events[samples.event[i]].waits ? length + 1000 : 2 * length;
    const touches = startNs[slice + 1] - startNs[slice] < reach;
    endNs[slice] = touches ? startNs[slice + 1] : startNs[slice] + length;
    if (slice) shared[slice] = sharedDepth(stacks, depthOf, leaf[slice - 1], leaf[slice]);
  });
  return { profile, sample, startNs, endNs, leaf, shared, depthOf };
}

/**
 * @param {Slices} slices
 * @param {number} slice
 * @returns {Int32Array} the keys of its frames, from the root
 */
export function keysOfSlice({ profile: { stacks }, leaf, depthOf }, slice) {
  const keys = new Int32Array(depthOf[leaf[slice]]);
  for (let point = leaf[slice]; point; point = stacks.parent[point])
    keys[depthOf[point] - 1] = stacks.key[point];
  return keys;
}

/**
 * @param {Float64Array} times sorted
 * @param {number} time
 * @returns {number} the index of the first that is later
 */
export function firstAfter(times, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}
