// Who ended the waits: their time by reason, and by the thread and the stack that woke them.

import { costCell } from "./cells.js";
import { noCost } from "./cost.js";
import { button, element } from "./dom.js";
import { baseName, countOf, formatPlace, formatShare, shortName } from "./format.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";
import { forEachSample } from "./selection.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {(visit: (sample: number, weight: number) => void) => void} SampleSource
 *
 * @typedef {object} Waking
 * @property {string} reason
 * @property {string} thread the waker's name; empty if there is no waker
 * @property {number[]} points of the waker's stack, leaf first
 * @property {import("./cost.js").Cost} cost
 */

const WAKERS_SHOWN = 30;
const WAKERS_IN_TOOLTIP = 2;
/** Modules that only pass a wake-up on. */
const SYSTEM_MODULES = /^(libc[.-]|libpthread[.-]|libstdc\+\+|libc\+\+|ld-musl|\[vdso)/;

/**
 * @param {Selection} selection
 * @param {Uint8Array} stacks 1 for each to count
 * @returns {SampleSource}
 */
export const samplesOfStacks = (selection, stacks) => (visit) =>
  forEachSample(selection, selection.span, (i, weight) => {
    if (stacks[selection.profile.samples.stack[i]]) visit(i, weight);
  });

/**
 * Threads of one name that woke from the same lines are one row.
 * @param {Profile} profile
 * @param {SampleSource} source
 * @returns {Waking[]} the longest first
 */
function sumWakings({ samples, events, wakers, threads, stacks, strings }, source) {
  /** @type {Map<number, Waking>} */
  const ofWaker = new Map();
  /** @type {Map<string, Waking>} */
  const rows = new Map();
  const rowOf = (/** @type {number} */ waker) => {
    const thread = threads[wakers.thread[waker]]?.name ?? "";
    const leaf = stacks.leaf[wakers.stack[waker]] ?? 0;
    const name = `${wakers.reason[waker]} ${leaf} ${thread}`;
    const points = [];
    for (let point = leaf; point; point = stacks.parent[point]) points.push(point);
    const row = rows.get(name) ?? { reason: strings[wakers.reason[waker]], thread, points, cost: noCost() };
    rows.set(name, row);
    ofWaker.set(waker, row);
    return row;
  };
  source((i, weight) => {
    if (!events[samples.event[i]].waits || !samples.detail[i]) return;
    const { cost } = ofWaker.get(samples.detail[i] - 1) ?? rowOf(samples.detail[i] - 1);
    cost.after += weight;
    cost.samples++;
  });
  return [...rows.values()].sort((a, b) => b.cost.after - a.cost.after);
}

/**
 * @param {Profile} profile
 * @param {number} point
 */
function describePoint({ stacks, frames, functions, strings }, point) {
  const frame = stacks.frame[point];
  const place = formatPlace(baseName(strings[frames.file[frame]]), frames.line[frame]);
  const name = shortName(functions[functionOfKey(stacks.key[point])]);
  return place ? `${name} (${place})` : name;
}

/**
 * Names the waker by its innermost frame that is the program's own.
 * @param {Profile} profile
 * @param {Waking} waking
 */
function describeWaking(profile, { reason, thread, points }) {
  const { stacks, functions, strings } = profile;
  const own = points.find((point) => {
    const [, module, file] = functions[functionOfKey(stacks.key[point])];
    const isKernel = (styleOfKey(stacks.key[point]) & Style.KIND) === Style.KERNEL;
    return !isKernel && !SYSTEM_MODULES.test(strings[module]) && !strings[file].startsWith("/usr/include/");
  });
  const where = points.length ? ` in ${describePoint(profile, own ?? points[0])}` : "";
  return `${reason || "wait"}: ${thread ? `woken by ${thread}${where}` : "no waker was recorded"}`;
}

/**
 * @param {Profile} profile
 * @param {SampleSource} source
 * @returns {string[][]} rows for a tooltip
 */
export function leadingWakers(profile, source) {
  if (!profile.wakers.count) return [];
  const wakings = sumWakings(profile, source);
  const all = wakings.reduce((sum, { cost }) => sum + cost.after, 0);
  return wakings
    .slice(0, WAKERS_IN_TOOLTIP)
    .map((waking) => [formatShare(waking.cost.after, all), describeWaking(profile, waking)]);
}

/**
 * @param {Selection} selection
 * @param {SampleSource} source
 * @param {import("./view.js").Update} update
 * @returns {HTMLElement[]} for the panel; each row opens to the waker's whole stack
 */
export function wakerList(selection, source, update) {
  const { profile } = selection;
  const wakings = sumWakings(profile, source);
  if (!wakings.length) return [element("p", "faint", "No selected wait has this function in its stack.")];
  const rows = wakings.slice(0, WAKERS_SHOWN).map((waking) => {
    const heading = [
      describeWaking(profile, waking),
      element("span", "faint", ` · ${countOf(waking.cost.samples, "wait")}`),
    ];
    const frames = waking.points.map((point) => {
      const chosen = functionOfKey(profile.stacks.key[point]);
      return element(
        "li",
        "",
        button("link", describePoint(profile, point), () => update({ chosen, tab: "" })),
      );
    });
    const cell = frames.length
      ? [element("details", "", element("summary", "", ...heading), element("ol", "", ...frames))]
      : heading;
    return element("tr", "", costCell(selection, waking.cost), element("td", "wrapped", ...cell));
  });
  const rest = wakings.length - rows.length;
  return [
    element("table", "", ...rows),
    ...(rest ? [element("p", "faint", `and ${countOf(rest, "shorter one")}`)] : []),
  ];
}
