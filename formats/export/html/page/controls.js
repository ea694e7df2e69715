// The toolbar's buttons and fields, and the keys that work anywhere.

import { byId, byIdAs } from "./dom.js";
import { hideFrames } from "./hiding_controls.js";
import { functionOfKey } from "./profile.js";

/**
 * @typedef {import("./app.js").App} App
 * @typedef {import("./view.js").View} View
 */

/** @type {Partial<View>} */
const NOTHING_CHOSEN = {
  threads: "",
  span: null,
  search: "",
  zoom: [],
  chosen: -1,
  hiddenNames: [],
  hiddenModules: [],
};

/** @type {Record<string, string>} the button that a key stands for */
const BUTTON_KEYS = {
  "?": "help",
  i: "invert",
  c: "chart",
  m: "show-heat-map",
  t: "show-table",
  d: "theme",
  r: "reset",
};

/** @param {App} app */
function toggleTheme(app) {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  app.recolour();
}

/**
 * Undoes one choice, the most fleeting first.
 * @param {App} app
 */
function stepBack(app) {
  const { search, zoom, chosen, span } = app.view;
  if (search) app.update({ search: "" });
  else if (zoom.length || chosen >= 0) app.update({ zoom: [], chosen: -1 });
  else if (span) app.update({ span: null });
}

/**
 * @param {App} app
 * @returns {number} the function of the box that is pointed at, or else the chosen one
 */
const functionAtHand = ({ flame, view }) =>
  flame.cursor && !flame.marker.hidden ? functionOfKey(flame.cursor.key) : view.chosen;

/**
 * @param {App} app
 * @param {KeyboardEvent} event
 */
function onPageKey(app, event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (typing && event.key !== "Escape") return;
  /** @type {Record<string, () => void>} */
  const actions = {
    "/": () => byIdAs("search", HTMLInputElement).select(),
    n: () => app.goToMatch(1),
    N: () => app.goToMatch(-1),
    h: () => hideFrames(app, functionAtHand(app), "function"),
    H: () => hideFrames(app, functionAtHand(app), "module"),
    Escape: () => {
      if (typing) byId("flame").focus();
      stepBack(app);
    },
  };
  for (const [key, id] of Object.entries(BUTTON_KEYS)) actions[key] = () => byId(id).click();
  if (event.target === document.body && event.key.startsWith("Arrow")) {
    byId("flame").focus();
    app.flame.onKey(event);
  }
  if (!Object.hasOwn(actions, event.key)) return;
  event.preventDefault();
  actions[event.key]();
}

/** @param {App} app */
export function setUpControls(app) {
  const { profile, update } = app;
  const events = byIdAs("event", HTMLSelectElement);
  const search = byIdAs("search", HTMLInputElement);
  events.append(...profile.choices.map(({ name }) => new Option(name)));
  events.addEventListener("change", () => update({ event: profile.choices[events.selectedIndex], zoom: [] }));
  search.addEventListener("input", () => update({ search: search.value }, "searching"));
  search.addEventListener("keydown", (event) => event.key === "Enter" && app.goToMatch(0));
  // The sides of a comparison have no thread in common.
  byIdAs("chart", HTMLButtonElement).disabled = byId("chart").hidden = profile.differential;

  const toggleShape = (/** @type {View["shape"]} */ shape) =>
    update({ shape: app.view.shape === shape ? "graph" : shape, zoom: [] });
  const clicks = {
    invert: () => toggleShape("inverted"),
    chart: () => toggleShape("chart"),
    "show-heat-map": () => update({ heatMap: !app.view.heatMap }),
    "show-table": () => update({ table: !app.view.table }),
    reset: () => update(NOTHING_CHOSEN),
    "hide-function": () => hideFrames(app, app.view.chosen, "function"),
    "hide-module": () => hideFrames(app, app.view.chosen, "module"),
    theme: () => toggleTheme(app),
    trust: () => byIdAs("trust-dialog", HTMLDialogElement).showModal(),
    help: () => byIdAs("help-dialog", HTMLDialogElement).showModal(),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
  for (const dialog of document.querySelectorAll("dialog"))
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.addEventListener("keydown", (event) => onPageKey(app, event));
}

/**
 * @param {import("./profile.js").Profile} profile
 * @param {View} view
 */
export function showControls(profile, view) {
  const search = byIdAs("search", HTMLInputElement);
  if (search.value !== view.search) search.value = view.search;
  byIdAs("event", HTMLSelectElement).selectedIndex = profile.choices.indexOf(view.event);
  const pressed = {
    invert: view.shape === "inverted",
    chart: view.shape === "chart",
    "show-heat-map": view.heatMap,
    "show-table": view.table,
  };
  for (const [id, isPressed] of Object.entries(pressed))
    byId(id).setAttribute("aria-pressed", `${isPressed}`);
  byId("tables").hidden = !view.table;
  byId("timeline").hidden = view.heatMap;
  byId("heat-map").hidden = !view.heatMap;
  const lists = [view.zoom, view.hiddenNames, view.hiddenModules];
  const anyChoice =
    view.threads || view.span || view.search || view.chosen >= 0 || lists.some(({ length }) => length);
  byIdAs("reset", HTMLButtonElement).disabled = !anyChoice;
}
