// The line above the graph: what the selection costs, and the time that it leaves out.

import { describeCost } from "./details.js";
import { button, byId } from "./dom.js";
import { WALL, isMostlyWaiting } from "./events.js";
import { countOf, formatWeight } from "./format.js";
import { forEachSample } from "./selection.js";

/** @typedef {import("./selection.js").Selection} Selection */

const KERNEL_MODULE = "[kernel]";

/** @param {number} ns */
const formatTime = (ns) => formatWeight(ns, "nanoseconds");

/**
 * @param {Selection} selection
 * @param {import("./view.js").Update} update
 * @returns {(Node | string)[]}
 */
function waitingHint(selection, update) {
  const { profile, event, total, span } = selection;
  const wall = profile.choices.find(({ name }) => name === WALL);
  if (profile.differential) return [];
  if (event === wall)
    return [`${formatTime(total.after - total.waiting)} on a CPU, ${formatTime(total.waiting)} waiting`];
  if (event.name !== "cpu") return [];
  if (!wall) {
    if (!isMostlyWaiting(profile) || profile.sides[0].filters) return [];
    const recorded = formatTime(profile.endNs - profile.startNs);
    return [`This is only the CPU time of ${recorded}. To see the waiting, record with sp-rec --off-cpu.`];
  }
  let waiting = -total.after;
  forEachSample({ ...selection, event: wall }, span, (_, weight) => (waiting += weight));
  if (waiting <= total.after / 10) return [];
  const showWall = button("link", "Show wall time", () => {
    update({ event: wall, zoom: [] });
    byId("event").focus();
  });
  return [`Threads also waited for ${formatTime(waiting)}.`, showWall];
}

/**
 * Every wait ends in the scheduler, which then leads the table.
 * @param {Selection} selection
 * @param {string[]} hiddenModules
 * @param {import("./view.js").Update} update
 */
function kernelHint({ profile, total }, hiddenModules, update) {
  if (!total.waiting || !profile.strings.includes(KERNEL_MODULE) || hiddenModules.includes(KERNEL_MODULE))
    return [];
  const hide = () => update({ hiddenModules: [...hiddenModules, KERNEL_MODULE], zoom: [] });
  return [button("link", "Hide the kernel", hide)];
}

/**
 * @param {Selection} selection
 * @param {string[]} hiddenModules
 * @param {import("./view.js").Update} update
 */
export function showCaption(selection, hiddenModules, update) {
  const { profile, total, unit } = selection;
  const cost = profile.differential ? describeCost(selection, total) : formatWeight(total.after, unit);
  byId("total").textContent = `${cost} in ${countOf(total.samples, "sample")}`;
  byId("hint").replaceChildren(
    ...waitingHint(selection, update),
    ...kernelHint(selection, hiddenModules, update),
  );
  byId("nothing").hidden = total.samples > 0;
}
