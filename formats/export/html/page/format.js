// Numbers and places as people read them.

import { changeOf } from "./cost.js";

const LONGEST_WHOLE_NAME = 60;

const NUMBER_FORMATS = [0, 1, 2].map(
  (digits) =>
    new Intl.NumberFormat("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits }),
);

/** @type {Record<string, [number, string][]>} */
const UNIT_STEPS = {
  nanoseconds: [
    [1e10, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
  ],
  bytes: [
    [2 ** 30, "GiB"],
    [2 ** 20, "MiB"],
    [2 ** 10, "KiB"],
    [1, "B"],
  ],
};

/** @param {number} count */
export const formatCount = (count) => NUMBER_FORMATS[0].format(count);

/**
 * @param {number} count
 * @param {string} noun
 */
export const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @param {number} weight not negative
 * @param {string} unit
 */
export function formatWeight(weight, unit) {
  const step = UNIT_STEPS[unit]?.find(([least]) => weight >= least);
  if (!step) return NUMBER_FORMATS[Number.isInteger(weight) || weight >= 100 ? 0 : 1].format(weight);
  const value = weight / (step[1] === "s" ? 1e9 : step[0]);
  return `${NUMBER_FORMATS[value >= 100 || step[0] === 1 ? 0 : value >= 10 ? 1 : 2].format(value)} ${step[1]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return percent >= 99.95 && percent < 100 - 1e-9 ? ">99.9%" : `${NUMBER_FORMATS[1].format(percent)}%`;
}

/** @param {number} change */
const signOf = (change) => (change > 0 ? "+" : change < 0 ? "−" : "");

/**
 * @param {number} change
 * @param {string} unit
 */
export const formatChange = (change, unit) => signOf(change) + formatWeight(Math.abs(change), unit);

/** @param {import("./cost.js").Cost} cost */
export function formatGrowth(cost) {
  const { before, after } = cost;
  if (!before) return after ? "new" : "0.0%";
  return after ? signOf(changeOf(cost)) + formatShare(Math.abs(changeOf(cost)), before) : "gone";
}

/**
 * @param {string} file
 * @param {number} line
 */
export const formatPlace = (file, line) => (file && line ? `${file}:${line}` : file);

/** @param {string} path */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {import("./profile.js").FunctionRow} row */
export const withoutTemplates = ([name, , , , bareName = name]) => bareName;

/** @param {import("./profile.js").FunctionRow} row */
export const shortName = (row) => (row[0].length > LONGEST_WHOLE_NAME ? withoutTemplates(row) : row[0]);

/**
 * @param {string} name
 * @returns {[string, string]} its scopes, and the rest from the last `::` outside any brackets
 */
export function splitScopes(name) {
  let [split, depth] = [0, 0];
  for (const { 0: mark, index = 0 } of name.matchAll(/::|[<>()]|\boperator\b/g)) {
    if (mark === "operator" && !depth) break;
    if (mark === "::" && !depth) split = index;
    if ("<(".includes(mark)) depth++;
    if (">)".includes(mark)) depth--;
  }
  return [name.slice(0, split), name.slice(split)];
}
