// What a set of samples costs. Outside a comparison all of it is `after`.

/** @typedef {{before: number, after: number, variance: number, samples: number}} Cost */

/** Running sums over the stacks keep the fields of a cost side by side, in this order. */
export const Field = { BEFORE: 0, AFTER: 1, VARIANCE: 2, SAMPLES: 3 };
export const SUM_FIELDS = 4;

/** @returns {Cost} */
export const noCost = () => ({ before: 0, after: 0, variance: 0, samples: 0 });

/**
 * @param {Float64Array} sums
 * @param {number} from a range of stacks
 * @param {number} to
 * @param {number} field
 */
const sumOver = (sums, from, to, field) => sums[to * SUM_FIELDS + field] - sums[from * SUM_FIELDS + field];

/** @type {(sums: Float64Array, from: number, to: number) => boolean} */
export const hasSamples = (sums, from, to) => sumOver(sums, from, to, Field.SAMPLES) > 0;

/** @type {(cost: Cost, sums: Float64Array, from: number, to: number) => void} */
export const addCost = (cost, sums, from, to) => {
  cost.before += sumOver(sums, from, to, Field.BEFORE);
  cost.after += sumOver(sums, from, to, Field.AFTER);
  cost.variance += sumOver(sums, from, to, Field.VARIANCE);
  cost.samples += sumOver(sums, from, to, Field.SAMPLES);
};

/** @type {(sums: Float64Array, from: number, to: number) => number} */
export const sizeOver = (sums, from, to) =>
  sumOver(sums, from, to, Field.BEFORE) + sumOver(sums, from, to, Field.AFTER);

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

/**
 * Half the 95% interval of the change, if samples arrive as a Poisson process.
 * @param {Cost} cost
 */
export const noiseOf = (cost) => 1.96 * Math.sqrt(cost.variance);

/** @param {Cost} cost */
export const beyondNoise = (cost) => Math.abs(changeOf(cost)) > noiseOf(cost);
