// The toolbar's buttons and fields, and the keys that work anywhere.

import { byId, byIdAs } from "./dom.js";

/** @typedef {import("./app.js").App} App */

/** @type {Partial<import("./view.js").View>} */
const NOTHING_CHOSEN = { threads: "", span: null, search: "", zoom: [], chosen: -1 };

/** @param {App} app */
function toggleTheme(app) {
  const { dataset } = document.documentElement;
  dataset.theme = dataset.theme === "dark" ? "light" : "dark";
  app.recolour();
}

function toggleTable() {
  const panel = byId("tables");
  panel.hidden = !panel.hidden;
  byId("show-table").setAttribute("aria-pressed", `${!panel.hidden}`);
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
 * @param {KeyboardEvent} event
 */
function onPageKey(app, event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (typing && event.key !== "Escape") return;
  /** @type {Record<string, () => void>} */
  const actions = {
    "/": () => byIdAs("search", HTMLInputElement).select(),
    "?": () => byId("help").click(),
    i: () => byId("invert").click(),
    t: toggleTable,
    d: () => toggleTheme(app),
    r: () => app.update(NOTHING_CHOSEN),
    Escape: () => {
      if (typing) byId("flame").focus();
      stepBack(app);
    },
  };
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
  const events = byIdAs("event", HTMLSelectElement);
  const search = byIdAs("search", HTMLInputElement);
  events.append(...app.profile.events.map(({ name }, index) => new Option(name, `${index}`)));
  events.addEventListener("change", () => app.update({ event: Number(events.value), zoom: [] }));
  search.addEventListener("input", () => app.update({ search: search.value }));
  search.addEventListener("keydown", (event) => event.key === "Enter" && byId("flame").focus());
  const clicks = {
    invert: () => app.update({ inverted: !app.view.inverted, zoom: [] }),
    reset: () => app.update(NOTHING_CHOSEN),
    "close-neighbours": () => app.update({ chosen: -1 }),
    "show-table": toggleTable,
    theme: () => toggleTheme(app),
    trust: () => byIdAs("trust-dialog", HTMLDialogElement).showModal(),
    help: () => byIdAs("help-dialog", HTMLDialogElement).showModal(),
  };
  for (const [id, action] of Object.entries(clicks)) byId(id).addEventListener("click", action);
  for (const dialog of document.querySelectorAll("dialog"))
    dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
  document.addEventListener("keydown", (event) => onPageKey(app, event));
}

/** @param {import("./view.js").View} view */
export function showControls(view) {
  const search = byIdAs("search", HTMLInputElement);
  if (search.value !== view.search) search.value = view.search;
  byIdAs("event", HTMLSelectElement).value = `${view.event}`;
  byId("invert").setAttribute("aria-pressed", `${view.inverted}`);
  const anyChoice = view.threads || view.span || view.search || view.zoom.length || view.chosen >= 0;
  byIdAs("reset", HTMLButtonElement).disabled = !anyChoice;
}
