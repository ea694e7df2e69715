// What a set of samples costs. Outside a comparison all of it is `after`.

/**
 * @typedef {object} Cost
 * @property {number} before
 * @property {number} after
 * @property {number} samples
 * @property {number} waiting the part of `before` and `after` that is waits
 * @property {number} marked the samples of functions that `diff` marks as changed
 * @property {number[]} evidence in a comparison: each side's variance, then each run's weight
 *
 * Running sums over the stacks: a row of `width` fields for each stack, and one for the end.
 * @typedef {{values: Float64Array, width: number}} Sums
 */

/** The fields of a row. Only a comparison has those from BEFORE on. */
export const Field = { AFTER: 0, SAMPLES: 1, WAITING: 2, BEFORE: 3, MARKED: 4, VARIANCES: 5, RUNS: 7 };

/** @type {number[]} */
const NO_EVIDENCE = [];

/** @returns {Cost} */
export const noCost = () => ({
  before: 0,
  after: 0,
  samples: 0,
  waiting: 0,
  marked: 0,
  evidence: NO_EVIDENCE,
});

/** @type {(rows: number, width: number) => Sums} */
export const zeroSums = (rows, width) => ({ values: new Float64Array(rows * width), width });

/** @type {(sums: Sums, from: number, to: number, field: number) => number} over a range of stacks */
export const sumOver = ({ values, width }, from, to, field) =>
  values[to * width + field] - values[from * width + field];

/** @type {(sums: Sums, from: number, to: number) => boolean} */
export const hasSamples = (sums, from, to) => sumOver(sums, from, to, Field.SAMPLES) > 0;

/** @type {(cost: Cost, sums: Sums, from: number, to: number) => void} */
export const addCost = (cost, sums, from, to) => {
  cost.after += sumOver(sums, from, to, Field.AFTER);
  cost.samples += sumOver(sums, from, to, Field.SAMPLES);
  cost.waiting += sumOver(sums, from, to, Field.WAITING);
  if (sums.width === Field.BEFORE) return;
  cost.before += sumOver(sums, from, to, Field.BEFORE);
  cost.marked += sumOver(sums, from, to, Field.MARKED);
  if (cost.evidence === NO_EVIDENCE) cost.evidence = new Array(sums.width - Field.VARIANCES).fill(0);
  for (let field = Field.VARIANCES; field < sums.width; field++)
    cost.evidence[field - Field.VARIANCES] += sumOver(sums, from, to, field);
};

/** @type {(sums: Sums, from: number, to: number) => number} */
export const sizeOver = (sums, from, to) =>
  sumOver(sums, from, to, Field.AFTER) +
  (sums.width > Field.BEFORE ? sumOver(sums, from, to, Field.BEFORE) : 0);

/**
 * Both sides count, so that code which only one of them ran is still seen.
 * @param {Cost} cost
 */
export const sizeOf = (cost) => cost.before + cost.after;

/**
 * Scaled weights leave rounding errors, which are no change.
 * @param {Cost} cost
 */
export const changeOf = ({ before, after }) =>
  Math.abs(after - before) < before * 1e-9 ? 0 : after - before;
