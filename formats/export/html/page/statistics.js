// How sure a difference between two costs is. This is analyze/diff/statistics.c for the costs that
// the reader selects, and a test holds the two to the same intervals and the same marks.

/**
 * @typedef {{values: number[], variance: number}} SideCost each run's cost, and their summed sampling variance
 * @typedef {{variance: number, degrees: number}} Noise of the difference, from one source
 * @typedef {{difference: number, noises: Noise[]}} Difference
 */

const ERROR_RATE = 0.05;
const NORMAL_CRITICAL_VALUE = 1.959964;
const DEGREES_AS_GOOD_AS_NORMAL = 1000;

/**
 * Stirling's series (DLMF 5.11.1), which needs a large argument.
 * @param {number} x
 * @returns {number}
 */
function logGamma(x) {
  if (x < 10) return logGamma(x + 1) - Math.log(x);
  const series = 1 / (12 * x) - 1 / (360 * x ** 3) + 1 / (1260 * x ** 5);
  return (x - 0.5) * Math.log(x) - x + Math.log(2 * Math.PI) / 2 + series;
}

/**
 * The regularized incomplete beta function, by its continued fraction (DLMF 8.17.22).
 * @type {(x: number, a: number, b: number) => number}
 */
const incompleteBeta = (x, a, b) => {
  if (x <= 0) return 0;
  if (x >= 1) return 1;
  if (x > (a + 1) / (a + b + 2)) return 1 - incompleteBeta(1 - x, b, a);
  let tail = 0;
  for (let m = 40; m >= 0; m--) {
    tail = (-(a + m) * (a + b + m) * x) / ((a + 2 * m) * (a + 2 * m + 1)) / (1 + tail);
    if (m) tail = (m * (b - m) * x) / ((a + 2 * m - 1) * (a + 2 * m)) / (1 + tail);
  }
  const logFront = logGamma(a + b) - logGamma(a) - logGamma(b) + a * Math.log(x) + b * Math.log1p(-x);
  return Math.exp(logFront) / a / (1 + tail);
};

/**
 * By a series near 0 (DLMF 7.6.2), and a continued fraction beyond (7.9.1).
 * @param {number} x not negative
 */
function erfc(x) {
  const front = Math.exp(-x * x) / Math.sqrt(Math.PI);
  if (x > 2) {
    let tail = x;
    for (let n = 40; n > 0; n--) tail = x + n / 2 / tail;
    return front / tail;
  }
  let sum = 0;
  for (let n = 1, term = x; n < 40; term *= (2 * x * x) / (2 * n++ + 1)) sum += term;
  return 1 - 2 * front * sum;
}

/** @type {(t: number, degrees: number) => number} the chance that Student's t lies beyond ±t */
const studentTails = (t, degrees) =>
  degrees > DEGREES_AS_GOOD_AS_NORMAL
    ? erfc(Math.abs(t) / Math.SQRT2)
    : incompleteBeta(degrees / (degrees + t * t), degrees / 2, 0.5);

/** @param {number} degrees */
function criticalValue(degrees) {
  let [low, high] = [NORMAL_CRITICAL_VALUE, 13];
  while (degrees <= DEGREES_AS_GOOD_AS_NORMAL && high - low > 1e-4) {
    const middle = (low + high) / 2;
    if (studentTails(middle, degrees) > ERROR_RATE) low = middle;
    else high = middle;
  }
  return low;
}

/** @param {SideCost} side */
function summarize({ values }) {
  const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
  return { runs: values.length, mean, squares: values.reduce((sum, value) => sum + (value - mean) ** 2, 0) };
}

/**
 * @param {SideCost} before
 * @param {SideCost} after
 * @param {number} sampleVariance that of one sample: no run is taken to be more exact
 * @returns {Difference}
 */
export function compareCosts(before, after, sampleVariance) {
  const [first, second] = [summarize(before), summarize(after)];
  const [n, m] = [first.runs, second.runs];
  const noises = [];
  if (n > 1 || m > 1) {
    const pooled = (first.squares + second.squares) / (n + m - 2);
    noises.push({ variance: pooled / n + pooled / m, degrees: n + m - 2 });
  }
  if (n > 1 && m > 1) {
    const [a, b] = [first.squares / (n - 1) / n, second.squares / (m - 1) / m];
    const welch = a + b > 0 ? (a + b) ** 2 / (a ** 2 / (n - 1) + b ** 2 / (m - 1)) : Infinity;
    noises.push({ variance: a + b, degrees: welch });
    noises.push({ variance: sampleVariance / n + sampleVariance / m, degrees: Infinity });
  } else {
    noises.push({ variance: before.variance / n ** 2 + after.variance / m ** 2, degrees: Infinity });
  }
  return { difference: second.mean - first.mean, noises };
}

/**
 * Half the 95% interval.
 * @param {Difference} change
 */
export const marginOf = ({ noises }) =>
  Math.max(...noises.map(({ variance, degrees }) => criticalValue(degrees) * Math.sqrt(variance)));

/**
 * The chance of so large a difference, if the true costs are equal.
 * @param {Difference} change
 */
export function pValueOf({ difference, noises }) {
  if (!difference) return 1;
  const chances = noises.map(({ variance, degrees }) =>
    variance > 0 ? studentTails(difference / Math.sqrt(variance), degrees) : 0,
  );
  return Math.max(...chances);
}

/**
 * The largest p-value that counts when many are looked at together, for a false discovery rate of 5%
 * (Benjamini and Hochberg); negative if none does.
 * @param {number[]} pValues
 */
export function discoveryThreshold(pValues) {
  const sorted = Float64Array.from(pValues).sort();
  for (let rank = sorted.length; rank; rank--)
    if (sorted[rank - 1] <= (ERROR_RATE * rank) / sorted.length) return (ERROR_RATE * rank) / sorted.length;
  return -1;
}
