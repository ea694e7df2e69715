// What the reader has chosen, and its form in the address, so that a link shows the same thing.

import { openingEvent } from "./events.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {[from: number, to: number]} Span in nanoseconds
 *
 * @typedef {object} View
 * @property {import("./events.js").EventChoice} event
 * @property {string} threads a value of the thread picker; empty for all
 * @property {Span | null} span
 * @property {"graph" | "inverted" | "chart"} shape
 * @property {boolean} heatMap instead of the timeline
 * @property {string} search
 * @property {number[]} zoom the keys of the boxes from the root to the zoomed one
 * @property {number} chosen the function that the panel is about, or -1
 * @property {string} tab of that panel; empty for the first
 * @property {string[]} hiddenNames
 * @property {string[]} hiddenModules
 * @property {string} sort a column's name, after "-" if its order is reversed; empty for the first
 * @property {boolean} table
 *
 * Changes that follow each other and name the same `gesture`, such as typing, are one step for Back.
 * @typedef {(change: Partial<View>, gesture?: string) => void} Update
 */

/**
 * @param {Profile} profile
 * @param {URLSearchParams} words
 * @returns {View["shape"]}
 */
function shapeFromWords(profile, words) {
  if (words.has("chart") && !profile.differential) return "chart";
  return words.has("inverted") ? "inverted" : "graph";
}

/**
 * @param {Profile} profile
 * @param {string} fragment
 * @returns {View}
 */
export function viewFromFragment(profile, fragment) {
  const words = new URLSearchParams(fragment.slice(1));
  const word = (/** @type {string} */ name) => words.get(name) ?? "";
  const [from, to] = ["from", "to"].map((name) => Math.round(parseFloat(word(name)) * 1e9));
  const chosen = parseInt(word("function"), 10);
  const zoom = word("zoom").split(".").filter(Boolean);
  return {
    event: profile.choices.find(({ name }) => name === word("event")) ?? openingEvent(profile),
    threads: word("threads"),
    span: from < to && Number.isFinite(to - from) ? [from, to] : null,
    shape: shapeFromWords(profile, words),
    heatMap: words.has("heat-map"),
    search: word("search"),
    zoom: zoom.map((key) => parseInt(key, 36)),
    chosen: chosen in profile.functions ? chosen : -1,
    tab: word("tab"),
    hiddenNames: words.getAll("hide"),
    hiddenModules: words.getAll("hide-module"),
    sort: word("sort"),
    table: !words.has("no-table"),
  };
}

/**
 * @param {Profile} profile
 * @param {View} view
 */
export function fragmentOfView(profile, view) {
  const words = Object.entries({
    event: view.event === openingEvent(profile) ? "" : view.event.name,
    threads: view.threads,
    from: view.span ? `${view.span[0] / 1e9}` : "",
    to: view.span ? `${view.span[1] / 1e9}` : "",
    [view.shape]: view.shape === "graph" ? "" : "1",
    "heat-map": view.heatMap ? "1" : "",
    search: view.search,
    zoom: view.zoom.map((key) => key.toString(36)).join("."),
    function: view.chosen >= 0 ? `${view.chosen}` : "",
    tab: view.tab,
    sort: view.sort,
    "no-table": view.table ? "" : "1",
  });
  for (const name of view.hiddenNames) words.push(["hide", name]);
  for (const module of view.hiddenModules) words.push(["hide-module", module]);
  return `#${new URLSearchParams(words.filter(([, value]) => value))}`;
}
