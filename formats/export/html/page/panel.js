// The panel about the chosen function: its heading, and the tab that is open.

import { makeRowsChoosable } from "./cells.js";
import { describeCost } from "./details.js";
import { byId } from "./dom.js";
import { formatPlace, shortName } from "./format.js";
import { assemblyListing, sourceListing } from "./listing.js";
import { showNeighbours } from "./neighbours.js";
import { stacksHolding } from "./totals.js";
import { samplesOfStacks, wakerList } from "./wakers.js";

/** @typedef {import("./selection.js").Selection} Selection */

export class Panel {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./view.js").Update} update
   */
  constructor(profile, update) {
    this.update = update;
    this.section = byId("panel");
    const offered = {
      calls: true,
      source: Boolean(profile.listings),
      assembly: Boolean(profile.listings),
      wakers: profile.wakers.count > 0,
    };
    this.tabs = Object.entries(offered).flatMap(([tab, isOffered]) => (isOffered ? [tab] : []));
    for (const tab of this.tabs) {
      byId(`tab-${tab}`).hidden = this.tabs.length === 1;
      byId(`tab-${tab}`).addEventListener("click", () => update({ tab: tab === "calls" ? "" : tab }));
    }
    for (const id of ["callers", "callees"]) makeRowsChoosable(byId(id), update);
    byId("close-panel").addEventListener("click", () => update({ chosen: -1 }));
  }

  /**
   * @param {Selection} selection
   * @param {number} id a function, or -1
   * @param {import("./totals.js").FunctionTotal | undefined} totals its row, if it has selected samples
   * @param {string} wanted a tab
   */
  show(selection, id, totals, wanted) {
    const tab = this.tabs.includes(wanted) ? wanted : "calls";
    this.section.hidden = id < 0;
    byId("tables").dataset.tab = id < 0 ? "" : tab;
    if (id < 0) return;
    this.showHeading(selection, id, totals);
    for (const other of this.tabs) byId(`tab-${other}`).setAttribute("aria-pressed", `${other === tab}`);
    byId("neighbour-lists").hidden = tab !== "calls" || !totals;
    if (tab === "calls" && totals) showNeighbours(selection, id);

    const body = byId("panel-body");
    byId("panel-tab").replaceChildren(...(totals ? this.contentOf(tab, selection, id) : []));
    body.scrollTop = 0;
    const hottest = body.querySelector(".hottest");
    if (hottest)
      body.scrollTop =
        hottest.getBoundingClientRect().top - body.getBoundingClientRect().top - body.clientHeight / 2;
  }

  /**
   * @param {Selection} selection
   * @param {number} id
   * @param {import("./totals.js").FunctionTotal | undefined} totals
   */
  showHeading(selection, id, totals) {
    const { functions, strings } = selection.profile;
    const [name, module, file, line] = functions[id];
    const place = [strings[module], formatPlace(strings[file], line)].filter(Boolean).join(" · ");
    byId("chosen-name").textContent = shortName(functions[id]);
    byId("chosen-name").title = name;
    byId("chosen-place").textContent = byId("chosen-place").title = place;
    byId("chosen-cost").textContent = totals
      ? `Total ${describeCost(selection, totals.total)} · self ${describeCost(selection, totals.self)}`
      : "No selected sample has this function.";
    byId("hide-module").hidden = !module;
    byId("hide-module").title = `Charge the cost of ${strings[module]} to its callers (H)`;
  }

  /**
   * @param {string} tab
   * @param {Selection} selection
   * @param {number} id
   * @returns {HTMLElement[]}
   */
  contentOf(tab, selection, id) {
    if (tab === "source") return sourceListing(selection, id);
    if (tab === "assembly") return assemblyListing(selection, id);
    if (tab !== "wakers") return [];
    const { functions, stacks } = selection.profile;
    const holding = stacksHolding(stacks, new Uint8Array(functions.length).fill(1, id, id + 1));
    return wakerList(selection, samplesOfStacks(selection, holding), this.update);
  }
}
