// What a set of samples costs. Outside a comparison all of it is `after`.

/**
 * @typedef {{before: number, after: number, variance: number, samples: number}} Cost
 * @typedef {{[Field in keyof Cost]: Float64Array}} Costs
 */

/** @returns {Cost} */
export const noCost = () => ({ before: 0, after: 0, variance: 0, samples: 0 });

/**
 * @param {number} count
 * @returns {Costs}
 */
export function makeCosts(count) {
  const [before, after, variance, samples] = [0, 1, 2, 3].map(() => new Float64Array(count));
  return { before, after, variance, samples };
}

/**
 * @param {Cost} cost
 * @param {Costs} costs
 * @param {number} index
 */
export function addCost(cost, costs, index) {
  cost.before += costs.before[index];
  cost.after += costs.after[index];
  cost.variance += costs.variance[index];
  cost.samples += costs.samples[index];
}

/**
 * Both sides count, so that code which only one of them ran is still seen.
 * @param {Cost} cost
 */
export const sizeOf = (cost) => cost.before + cost.after;

/** @param {Cost} cost */
export const changeOf = (cost) => cost.after - cost.before;

/**
 * Half the 95% interval of the change, if samples arrive as a Poisson process.
 * @param {Cost} cost
 */
export const noiseOf = (cost) => 1.96 * Math.sqrt(cost.variance);

/** @param {Cost} cost */
export const beyondNoise = (cost) => Math.abs(changeOf(cost)) > noiseOf(cost);
