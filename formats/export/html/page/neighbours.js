// The callers and callees of the chosen function, each with the line of the call.

import { costCell, functionRow, nameCell, textCell } from "./cells.js";
import { sizeOf } from "./cost.js";
import { linesOfFrames } from "./details.js";
import { byId, element } from "./dom.js";
import { baseName, countOf } from "./format.js";
import { neighbourTotals } from "./totals.js";

/** @typedef {import("./selection.js").Selection} Selection */

const NEIGHBOURS_SHOWN = 100;
const NO_NEIGHBOURS = {
  callers: "It is the outermost function of its samples.",
  callees: "No sample fell in a function that it calls.",
};

/**
 * @param {Selection} selection
 * @param {import("./totals.js").Neighbour} row
 */
function callingLineCell({ profile }, { calls }) {
  const places = linesOfFrames(profile, calls).map(([place]) => place);
  const more = places.length > 1 ? ` +${places.length - 1}` : "";
  return textCell("place faint", baseName(places[0] ?? "") + more, places.join("\n"));
}

/**
 * @param {Selection} selection
 * @param {number} id a function
 */
export function showNeighbours(selection, id) {
  for (const which of /** @type {const} */ (["callers", "callees"])) {
    const rows = neighbourTotals(selection, id, which).sort((a, b) => sizeOf(b.total) - sizeOf(a.total));
    const shown = rows
      .slice(0, NEIGHBOURS_SHOWN)
      .map((row) =>
        functionRow(row, [
          costCell(selection, row.total),
          nameCell(selection, row),
          callingLineCell(selection, row),
        ]),
      );
    byId(which).replaceChildren(...shown);
    if (rows.length && rows.length === shown.length) continue;
    const rest = rows.length
      ? `and ${countOf(rows.length - shown.length, "smaller one")}`
      : NO_NEIGHBOURS[which];
    byId(which).append(element("tr", "", element("td", "faint", rest)));
  }
}
