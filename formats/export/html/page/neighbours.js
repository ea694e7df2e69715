// The callers and callees of the chosen function.

import { costCell, functionRow, makeRowsChoosable, nameCell } from "./cells.js";
import { sizeOf } from "./cost.js";
import { describeCost } from "./details.js";
import { byId, element } from "./dom.js";
import { countOf, formatPlace, shortName } from "./format.js";
import { neighbourTotals } from "./totals.js";

/**
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./totals.js").FunctionTotal} FunctionTotal
 */

const NEIGHBOURS_SHOWN = 100;

/** @param {import("./view.js").Update} update */
export function setUpNeighbours(update) {
  for (const id of ["callers", "callees"]) makeRowsChoosable(byId(id), update);
}

/**
 * @param {HTMLElement} body
 * @param {Selection} selection
 * @param {FunctionTotal[]} rows
 */
function listNeighbours(body, selection, rows) {
  const shown = rows.sort((a, b) => sizeOf(b.total) - sizeOf(a.total)).slice(0, NEIGHBOURS_SHOWN);
  body.replaceChildren(
    ...shown.map((row) => functionRow(row, [costCell(selection, row.total), nameCell(selection, row)])),
  );
  if (rows.length && rows.length === shown.length) return;
  const rest = rows.length ? `and ${countOf(rows.length - shown.length, "smaller one")}` : "none";
  body.append(element("tr", "", element("td", "number faint", rest), element("td", "")));
}

/**
 * @param {Selection} selection
 * @param {number} id a function, or -1
 * @param {FunctionTotal | undefined} totals its row, if it has selected samples
 */
export function showNeighbours(selection, id, totals) {
  const { functions, strings } = selection.profile;
  byId("neighbours").hidden = id < 0;
  if (id < 0) return;
  const [name, module, file, line] = functions[id];
  const { callers, callees } = neighbourTotals(selection, id);
  byId("chosen-name").textContent = shortName(functions[id]);
  byId("chosen-name").title = name;
  byId("chosen-place").textContent = [strings[module], formatPlace(strings[file], line)]
    .filter(Boolean)
    .join(" · ");
  byId("chosen-cost").textContent = totals
    ? `Total ${describeCost(selection, totals.total)} · self ${describeCost(selection, totals.self)}`
    : "";
  listNeighbours(byId("callers"), selection, callers);
  listNeighbours(byId("callees"), selection, callees);
}
