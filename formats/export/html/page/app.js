// Holds the view, and redoes only what a change to it affects.

import { CallTree } from "./call_tree.js";
import { setUpControls, showControls } from "./controls.js";
import { describeCost } from "./details.js";
import { byId } from "./dom.js";
import { Flame } from "./flame.js";
import { countOf, formatWeight } from "./format.js";
import { FunctionTable } from "./function_table.js";
import { showLegend } from "./legend.js";
import { setUpNeighbours, showNeighbours } from "./neighbours.js";
import { Palette } from "./palette.js";
import { findMatches } from "./search.js";
import { selectSamples } from "./selection.js";
import { ThreadPicker } from "./thread_picker.js";
import { Timeline } from "./timeline.js";
import { Tooltip } from "./tooltip.js";
import { functionTotals } from "./totals.js";
import { showSummary, showTrustBadge } from "./trust.js";
import { viewFromAddress, viewToAddress } from "./view.js";

/** @typedef {import("./view.js").View} View */

/** Browsers refuse to change the address many times a second. */
const ADDRESS_DELAY_MS = 200;

/**
 * @template {unknown[]} Inputs
 * @template Result
 * @param {(...inputs: Inputs) => Result} compute
 * @returns {(...inputs: Inputs) => Result} calls `compute` only when an input has changed
 */
function whenChanged(compute) {
  /** @type {{inputs: Inputs, result: Result} | null} */
  let last = null;
  return (...inputs) => {
    if (!last || last.inputs.some((input, i) => input !== inputs[i]))
      last = { inputs, result: compute(...inputs) };
    return last.result;
  };
}

/**
 * @param {FunctionTable} table
 * @param {import("./selection.js").Selection} selection
 * @param {import("./totals.js").FunctionTotal[]} totals
 * @param {import("./search.js").Matches | null} matches
 */
function showFigures(table, selection, totals, matches) {
  const { profile, total, unit } = selection;
  const rows = matches ? totals.filter(({ id }) => matches.functions[id]) : totals;
  const cost = profile.differential ? describeCost(selection, total) : formatWeight(total.after, unit);
  table.show(selection, rows);
  byId("total").textContent = `${cost} in ${countOf(total.samples, "sample")}`;
  byId("nothing").hidden = total.samples > 0;
  byId("matched").textContent = !matches
    ? ""
    : matches.cost.samples
      ? `${describeCost(selection, matches.cost)} matched`
      : "no match";
}

export class App {
  /** @param {import("./profile.js").Profile} profile */
  constructor(profile) {
    const update = this.update.bind(this);
    const tooltip = new Tooltip();
    const picker = new ThreadPicker(profile, update);
    this.profile = profile;
    this.view = viewFromAddress(profile);
    this.palette = new Palette(profile);
    this.flame = new Flame(tooltip, update);
    this.timeline = new Timeline(profile, tooltip, update);
    this.table = new FunctionTable(profile, update);
    this.addressTimer = 0;
    this.steps = {
      event: whenChanged((/** @type {number} */ event) => {
        picker.list(event);
        showTrustBadge(profile, event);
      }),
      threads: whenChanged((/** @type {number} */ event, /** @type {string} */ threads) => {
        const activity = { profile, event, picked: picker.pick(threads) };
        this.timeline.showActivity(activity);
        return activity;
      }),
      selection: whenChanged(selectSamples),
      tree: whenChanged(
        (/** @type {CallTree["selection"]} */ selection, /** @type {boolean} */ inverted) =>
          new CallTree(selection, inverted),
      ),
      totals: whenChanged(functionTotals),
      matches: whenChanged(findMatches),
      figures: whenChanged(showFigures),
      neighbours: whenChanged(showNeighbours),
    };
    setUpControls(this);
    setUpNeighbours(update);
    showSummary(profile);
    addEventListener("hashchange", () => this.update(viewFromAddress(profile)));
    this.recolour();
  }

  /** @param {Partial<View>} change */
  update(change) {
    this.view = { ...this.view, ...change };
    this.draw();
    clearTimeout(this.addressTimer);
    this.addressTimer = window.setTimeout(() => viewToAddress(this.profile, this.view), ADDRESS_DELAY_MS);
  }

  recolour() {
    this.palette = new Palette(this.profile);
    showLegend(this.palette);
    this.timeline.paint();
    this.draw();
  }

  draw() {
    const { view, steps, palette } = this;
    steps.event(view.event);
    const selection = steps.selection(steps.threads(view.event, view.threads), view.span);
    const totals = steps.totals(selection);
    const matches = steps.matches(selection, view.search);
    const tree = steps.tree(selection, view.inverted);
    steps.figures(this.table, selection, totals, matches);
    steps.neighbours(
      selection,
      view.chosen,
      totals.find(({ id }) => id === view.chosen),
    );
    this.table.highlight(view.chosen);
    this.timeline.showSpan(view.span);
    this.flame.show({ tree, zoomed: tree.follow(view.zoom), matches, palette, chosen: view.chosen });
    showControls(view);
  }
}
