// The sortable table of functions. Rows are added as the reader scrolls to them.

import { costCell, functionRow, makeRowsChoosable, nameCell, textCell } from "./cells.js";
import { changeOf } from "./cost.js";
import { button, byId, element } from "./dom.js";
import { baseName, formatPlace, formatWeight } from "./format.js";

/**
 * @typedef {import("./totals.js").FunctionTotal} FunctionTotal
 * @typedef {import("./selection.js").Selection} Selection
 *
 * @typedef {object} Column
 * @property {string} title
 * @property {string} className
 * @property {(row: FunctionTotal) => number | string} order
 * @property {(selection: Selection, row: FunctionTotal) => HTMLElement} cell
 */

const ROWS_AT_A_TIME = 60;

/**
 * @param {import("./profile.js").Profile} profile
 * @returns {Column[]}
 */
function columnsFor({ differential, functions, strings }) {
  /** @type {(title: string, field: "self" | "total") => Column} */
  const cost = (title, field) => ({
    title: differential ? `${title} change` : title,
    className: "number",
    order: (row) => Math.abs(changeOf(row[field])),
    cell: (selection, row) => costCell(selection, row[field]),
  });
  /** @type {(title: string, side: "before" | "after") => Column} */
  const total = (title, side) => ({
    title,
    className: "number narrow",
    order: (row) => row.total[side],
    cell: ({ unit }, row) => element("td", "number narrow", formatWeight(row.total[side], unit)),
  });
  const module = (/** @type {FunctionTotal} */ { id }) => strings[functions[id][1]];
  const place = (/** @type {FunctionTotal} */ { id }) =>
    formatPlace(strings[functions[id][2]], functions[id][3]);
  /** @type {(title: string, whole: (row: FunctionTotal) => string) => Column} */
  const aside = (title, whole) => ({
    title,
    className: "aside",
    order: (row) => baseName(whole(row)),
    cell: (_, row) => textCell("aside faint", baseName(whole(row)), whole(row)),
  });
  return [
    cost("Self", "self"),
    cost("Total", "total"),
    ...(differential ? [total("Before", "before"), total("After", "after")] : []),
    { title: "Function", className: "name", order: ({ id }) => functions[id][0], cell: nameCell },
    aside("Module", module),
    ...(differential ? [] : [aside("Source", place)]),
  ];
}

/** @param {Column} column */
const nameOfColumn = ({ title }) => title.split(" ")[0].toLowerCase();

export class FunctionTable {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./view.js").Update} update
   */
  constructor(profile, update) {
    this.scroller = byId("functions");
    this.body = byId("function-rows");
    this.columns = columnsFor(profile);
    this.sort = "";
    this.chosen = -1;
    /** @type {Selection | null} */
    this.selection = null;
    /** @type {FunctionTotal[]} */
    this.rows = [];
    this.headings = this.columns.map((column) => {
      const sort = () =>
        update({ sort: this.sort === nameOfColumn(column) ? `-${this.sort}` : nameOfColumn(column) });
      return element("th", column.className, button("", column.title, sort));
    });
    byId("function-headings").append(...this.headings);
    makeRowsChoosable(this.body, update);
    this.scroller.addEventListener("scroll", () => {
      const { scrollTop, clientHeight, scrollHeight } = this.scroller;
      if (scrollTop + 2 * clientHeight > scrollHeight) this.addRows();
    });
  }

  /**
   * @param {Selection} selection
   * @param {FunctionTotal[]} rows
   * @param {string} sort as in the view
   */
  show(selection, rows, sort) {
    this.selection = selection;
    this.sort = sort || nameOfColumn(this.columns[0]);
    const sortedBy =
      this.columns.find((column) => this.sort.endsWith(nameOfColumn(column))) ?? this.columns[0];
    // Costs start with the largest, and names with A.
    const descending = sortedBy.className.startsWith("number") !== sort.startsWith("-");
    const sign = descending ? -1 : 1;
    this.rows = rows
      .map((row) => ({ row, order: sortedBy.order(row) }))
      .sort((a, b) =>
        a.order === b.order ? b.row.total.after - a.row.total.after : a.order < b.order ? -sign : sign,
      )
      .map(({ row }) => row);
    this.headings.forEach((heading, index) => {
      const direction = descending ? "descending" : "ascending";
      heading.setAttribute("aria-sort", this.columns[index] === sortedBy ? direction : "none");
    });
    this.body.replaceChildren();
    this.scroller.scrollTop = 0;
    this.addRows();
  }

  addRows() {
    const { selection, body } = this;
    if (!selection) return;
    for (const row of this.rows.slice(body.childElementCount, body.childElementCount + ROWS_AT_A_TIME))
      body.append(
        functionRow(
          row,
          this.columns.map((column) => column.cell(selection, row)),
        ),
      );
    this.highlight(this.chosen);
  }

  /** @param {number} chosen a function, or -1 */
  highlight(chosen) {
    this.chosen = chosen;
    this.body.querySelector(".chosen")?.classList.remove("chosen");
    this.body.querySelector(`[data-function="${chosen}"]`)?.classList.add("chosen");
  }
}
