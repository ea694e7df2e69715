// Table cells, shared by the function table and the lists of callers and callees.

import { changeOf } from "./cost.js";
import { KIND_NAMES } from "./details.js";
import { element } from "./dom.js";
import { formatChange, formatGrowth, formatShare, formatWeight, shortName, splitScopes } from "./format.js";
import { Style } from "./profile.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./totals.js").FunctionTotal} FunctionTotal
 */

/**
 * A weight and its share or, in a comparison, the change and the growth.
 * @param {Selection} selection
 * @param {import("./cost.js").Cost} cost
 */
export function costCell({ judge, unit, total }, cost) {
  if (judge) {
    const direction = !judge.hasChanged(cost) ? "faint" : changeOf(cost) > 0 ? "grown" : "shrunk";
    const growth = element("span", "share", formatGrowth(cost));
    return element("td", `number ${direction}`, formatChange(changeOf(cost), unit), growth);
  }
  const share = element("span", "share", formatShare(cost.after, total.after));
  const cell = element("td", "number bar", formatWeight(cost.after, unit), share);
  cell.style.setProperty("--share", `${(100 * cost.after) / (total.after || 1)}%`);
  return cell;
}

/**
 * @param {string} className
 * @param {string} text
 * @param {string} whole shown on hover, as the cell may cut its text
 */
export function textCell(className, text, whole = text) {
  const cell = element("td", className, text);
  cell.title = whole;
  return cell;
}

/**
 * Where a name does not fit, its scopes are cut, and the function's own name stays.
 * @param {Selection} selection
 * @param {FunctionTotal} row
 */
export function nameCell({ profile }, { id, style }) {
  const name = shortName(profile.functions[id]);
  const [scopes, own] = splitScopes(name);
  const parts = element("span", "qualified", element("span", "scopes", scopes), element("span", "own", own));
  const cell = element("td", style === Style.CUT ? "name faint" : "name", parts);
  cell.title = profile.functions[id][0];
  if (style !== Style.USER && style !== Style.CUT) parts.dataset.kind = KIND_NAMES[style];
  return cell;
}

/**
 * @param {FunctionTotal} row
 * @param {HTMLElement[]} cells
 */
export function functionRow(row, cells) {
  const made = element("tr", "", ...cells);
  made.dataset.function = `${row.id}`;
  made.tabIndex = -1;
  return made;
}

/**
 * Lets a click or Enter choose a row of the body, and the arrow keys move between its rows.
 * @param {HTMLElement} body
 * @param {import("./view.js").Update} update
 */
export function makeRowsChoosable(body, update) {
  const rowOf = (/** @type {Event} */ event) =>
    event.target instanceof Element ? event.target.closest("tr") : null;
  const choose = (/** @type {HTMLElement | null} */ row) => {
    if (row?.dataset.function) update({ chosen: Number(row.dataset.function) });
    if (row && !row.isConnected && body.offsetParent) body.focus();
  };
  body.tabIndex = 0;
  body.addEventListener("click", (event) => choose(rowOf(event)));
  body.addEventListener("keydown", (event) => {
    const row = rowOf(event);
    if (event.key === "Enter") return choose(row);
    if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
    event.preventDefault();
    const next = !row
      ? body.firstElementChild
      : event.key === "ArrowUp"
        ? row.previousSibling
        : row.nextSibling;
    if (next instanceof HTMLElement) next.focus();
  });
}
