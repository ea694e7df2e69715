// Tells change from noise in a comparison, by the rules of analyze/diff/comparison.c. `diff` marks
// functions. Any other cost has changed if it passes the same test and holds a marked function, so
// the page colours nothing where `diff` marks nothing.

import { Field, sumOver } from "./cost.js";
import { functionOfKey } from "./profile.js";
import { compareCosts, discoveryThreshold, marginOf, pValueOf } from "./statistics.js";
import { functionTotals, stacksHolding } from "./totals.js";

/**
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {import("./selection.js").Selection} Selection
 */

const LEAST_SAMPLES_TO_TEST = 10;

export class Judge {
  /**
   * Fills the selection's field MARKED.
   * @param {Selection} selection
   * @param {number[]} scales what each run's weights are multiplied by
   * @param {number} typicalVariance that of one sample's weight
   */
  constructor(selection, scales, typicalVariance) {
    const { profile } = selection;
    this.scales = scales;
    this.runsOfSides = profile.sides.map((_, side) =>
      [...profile.runs.keys()].filter((run) => profile.runs[run].side === side),
    );
    this.typicalVariance = typicalVariance;
    const meanScales = this.runsOfSides.map(
      (runs) => runs.length / runs.reduce((sum, run) => sum + 1 / scales[run], 0),
    );
    this.sampleVariance = this.typicalVariance * Math.max(...meanScales.filter(Number.isFinite), 0) ** 2;

    const field = profile.byTotal ? "total" : "self";
    const tested = functionTotals(selection)
      .filter((row) => this.isTested(row[field]))
      .map((row) => ({ id: row.id, pValue: pValueOf(this.compare(row[field])) }));
    this.threshold = discoveryThreshold(tested.map(({ pValue }) => pValue));
    const marked = new Uint8Array(profile.functions.length);
    for (const { id, pValue } of tested) marked[id] = Number(pValue <= this.threshold);
    countMarkedSamples(selection, marked);
  }

  /**
   * The many rare functions would only blunt the test.
   * @param {Cost} cost
   */
  isTested({ samples }) {
    return samples >= (this.typicalVariance ? LEAST_SAMPLES_TO_TEST : 1);
  }

  /** @param {Cost} cost */
  compare({ evidence }) {
    const { scales } = this;
    const [before, after] = this.runsOfSides.map((runs, side) => ({
      values: runs.map((run) => (evidence[Field.RUNS - Field.VARIANCES + run] ?? 0) * scales[run]),
      // One sample more on each side, or a cost of 0 would look certain.
      variance: (evidence[side] ?? 0) + this.typicalVariance * scales[runs[0]] ** 2,
    }));
    return compareCosts(before, after, this.sampleVariance);
  }

  /** @param {Cost} cost */
  hasChanged(cost) {
    return cost.marked > 0 && this.isTested(cost) && pValueOf(this.compare(cost)) <= this.threshold;
  }

  /**
   * Half the 95% interval of the change.
   * @param {Cost} cost
   */
  noiseOf(cost) {
    return marginOf(this.compare(cost));
  }
}

/**
 * @param {Selection} selection
 * @param {Uint8Array} marked 1 for each function that has changed
 */
function countMarkedSamples({ profile, sums }, marked) {
  const { stackCount, key, leaf } = profile.stacks;
  const counts = profile.byTotal
    ? stacksHolding(profile.stacks, marked)
    : leaf.map((point) => marked[functionOfKey(key[point])]);
  for (let stack = 0, sum = 0; stack < stackCount; stack++) {
    if (counts[stack]) sum += sumOver(sums, stack, stack + 1, Field.SAMPLES);
    sums.values[(stack + 1) * sums.width + Field.MARKED] = sum;
  }
}
