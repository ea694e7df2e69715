// Hiding a function or a module by a click, and the list of what is hidden, from which a click brings it back.

import { button, byId } from "./dom.js";
import { shortName } from "./format.js";
import { hiddenFunctions } from "./hiding.js";
import { functionOfKey } from "./profile.js";

/** @typedef {import("./app.js").App} App */

/**
 * @param {App} app
 * @param {number} id a function, or -1
 * @param {"function" | "module"} what
 */
export function hideFrames({ profile, view, update }, id, what) {
  if (id < 0) return;
  const [name, module] = profile.functions[id];
  let { hiddenNames, hiddenModules } = view;
  if (what === "function") hiddenNames = [...new Set([...hiddenNames, name])];
  else if (module) hiddenModules = [...new Set([...hiddenModules, profile.strings[module]])];
  else return;
  const hidden = hiddenFunctions(profile, hiddenNames, hiddenModules);
  const zoom = view.zoom.filter((key) => !hidden[functionOfKey(key)]);
  update({ hiddenNames, hiddenModules, zoom, chosen: hidden[view.chosen] ? -1 : view.chosen });
}

/**
 * @param {App} app
 * @param {string[]} hiddenNames
 * @param {string[]} hiddenModules
 */
export function listHidden({ profile, update }, hiddenNames, hiddenModules) {
  /** @type {(label: string, change: Partial<App["view"]>) => HTMLElement} */
  const chip = (label, change) => {
    const made = button("chip", label, () => {
      update({ ...change, zoom: [] });
      byId("flame").focus();
    });
    made.title = `Show ${label} again`;
    return made;
  };
  const chips = [
    ...hiddenNames.map((name) =>
      chip(shortName(profile.functions.find((row) => row[0] === name) ?? [name, 0, 0, 0]), {
        hiddenNames: hiddenNames.filter((other) => other !== name),
      }),
    ),
    ...hiddenModules.map((module) =>
      chip(`all of ${module}`, { hiddenModules: hiddenModules.filter((other) => other !== module) }),
    ),
  ];
  byId("hidden").replaceChildren("Hidden:", ...chips);
  byId("hidden").hidden = !chips.length;
}
