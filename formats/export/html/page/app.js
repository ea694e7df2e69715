// Holds the view, and redoes only what a change to it affects.

import { Address } from "./address.js";
import { CallTree, pathTo } from "./call_tree.js";
import { showCaption } from "./caption.js";
import { sliceSamples } from "./chart.js";
import { ChartLayout } from "./chart_layout.js";
import { setUpControls, showControls } from "./controls.js";
import { sizeOf } from "./cost.js";
import { describeCost } from "./details.js";
import { byId } from "./dom.js";
import { Flame } from "./flame.js";
import { FlameLayout } from "./flame_layout.js";
import { FocusKeeper } from "./focus.js";
import { FunctionTable } from "./function_table.js";
import { HeatMap } from "./heat_map.js";
import { withoutFrames } from "./hiding.js";
import { listHidden } from "./hiding_controls.js";
import { showLegend } from "./legend.js";
import { Palette } from "./palette.js";
import { Panel } from "./panel.js";
import { findMatches, mainBoxOf } from "./search.js";
import { selectSamples } from "./selection.js";
import { SpanFields } from "./span_fields.js";
import { ThreadPicker } from "./thread_picker.js";
import { Timeline } from "./timeline.js";
import { Tooltip } from "./tooltip.js";
import { functionTotals } from "./totals.js";
import { showSummary, showTrustBadge } from "./trust.js";
import { fragmentOfView, viewFromFragment } from "./view.js";

/**
 * @typedef {import("./view.js").View} View
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./totals.js").FunctionTotal} FunctionTotal
 */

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
 * @param {Selection} selection
 * @param {FunctionTotal[]} totals
 * @param {import("./search.js").Matches | null} matches
 * @returns {FunctionTotal[]} those that the table lists
 */
function showMatched(selection, totals, matches) {
  const found = matches?.cost.samples ? `${describeCost(selection, matches.cost)} matched` : "no match";
  byId("matched").textContent = matches ? found : "";
  return matches ? totals.filter(({ id }) => matches.functions[id]) : totals;
}

/** @type {(tree: CallTree, zoomed: CallTree["root"]) => (width: number) => FlameLayout} */
const graphOf = (tree, zoomed) => (width) => new FlameLayout(tree, zoomed, width);

/** @type {(slices: import("./chart.js").Slices, selection: Selection) => (width: number) => ChartLayout} */
const chartOf = (slices, selection) => (width) => new ChartLayout(slices, selection, width);

export class App {
  /** @param {Profile} profile */
  constructor(profile) {
    /** @type {import("./view.js").Update} */
    const update = (change, gesture = "") => {
      this.show({ ...this.view, ...change });
      this.address.record(fragmentOfView(profile, this.view), gesture);
    };
    const tooltip = new Tooltip();
    const picker = new ThreadPicker(profile, update);
    const panel = new Panel(profile, update);
    this.update = update;
    this.profile = profile;
    this.address = new Address((fragment) => this.show(viewFromFragment(profile, fragment)));
    this.view = viewFromFragment(profile, this.address.fragment);
    this.palette = new Palette(profile);
    this.flame = new Flame(tooltip, update);
    this.timeline = new Timeline(profile, tooltip, new SpanFields(profile, update), update);
    this.heatMap = new HeatMap(profile, tooltip, update);
    this.table = new FunctionTable(profile, update);
    this.focusKeeper = new FocusKeeper();
    this.steps = {
      event: whenChanged((/** @type {View["event"]} */ event) => {
        picker.list(event);
        showTrustBadge(profile, event);
      }),
      hiding: whenChanged((/** @type {string[]} */ names, /** @type {string[]} */ modules) => {
        listHidden(this, names, modules);
        return withoutFrames(profile, names, modules);
      }),
      activity: whenChanged(
        /** @type {(shown: Profile, event: View["event"], threads: string, onlyOne: boolean) => import("./selection.js").Activity} */
        (shown, event, threads, onlyOne) => {
          const activity = { profile: shown, event, picked: picker.pick(threads, onlyOne) };
          this.timeline.showActivity(activity);
          return activity;
        },
      ),
      span: whenChanged(this.timeline.showSpan.bind(this.timeline)),
      selection: whenChanged(selectSamples),
      caption: whenChanged(showCaption),
      legend: whenChanged(showLegend),
      tree: whenChanged(
        (/** @type {Selection} */ selection, /** @type {boolean} */ inverted) =>
          new CallTree(selection, inverted),
      ),
      graph: whenChanged(graphOf),
      slices: whenChanged(sliceSamples),
      chart: whenChanged(chartOf),
      totals: whenChanged(functionTotals),
      matches: whenChanged(findMatches),
      rows: whenChanged(showMatched),
      table: whenChanged(this.table.show.bind(this.table)),
      panel: whenChanged(panel.show.bind(panel)),
    };
    setUpControls(this);
    showSummary(profile);
    this.draw();
  }

  /** @param {View} view */
  show(view) {
    this.view = view;
    this.focusKeeper.across(() => this.draw());
  }

  recolour() {
    this.palette = new Palette(this.profile);
    this.timeline.paint();
    this.draw();
  }

  /** What the view selects. Asking again costs nothing. */
  select() {
    const { view, steps } = this;
    steps.event(view.event);
    const shown = steps.hiding(view.hiddenNames, view.hiddenModules);
    const activity = steps.activity(shown, view.event, view.threads, view.shape === "chart");
    const selection = steps.selection(activity, view.span);
    const totals = steps.totals(selection);
    const matches = steps.matches(selection, view.search);
    const tree = steps.tree(selection, view.shape === "inverted");
    return { activity, selection, totals, matches, tree, rows: steps.rows(selection, totals, matches) };
  }

  draw() {
    const { view, steps, palette } = this;
    const { activity, selection, totals, matches, tree, rows } = this.select();
    const { chosen } = view;
    showControls(this.profile, view);
    steps.caption(selection, view.hiddenModules, this.update);
    steps.legend(palette, view.event);
    steps.table(selection, rows, view.sort);
    steps.panel(
      selection,
      chosen,
      totals.find(({ id }) => id === chosen),
      view.tab,
    );
    steps.span(view.span);
    this.table.highlight(chosen);
    this.heatMap.show(activity, view.span);
    const layOut =
      view.shape === "chart"
        ? steps.chart(steps.slices(activity), selection)
        : steps.graph(tree, tree.follow(view.zoom));
    this.flame.show(layOut, { selection, matches, palette, chosen });
  }

  /**
   * Chooses a function that the search found, and puts the cursor on its box.
   * @param {number} step from the chosen one, in order of cost; 0 for the first
   */
  goToMatch(step) {
    const { matches, rows, tree } = this.select();
    if (!matches || !rows.length) return;
    const ids = [...rows].sort((a, b) => sizeOf(b.total) - sizeOf(a.total)).map(({ id }) => id);
    const current = step ? ids.indexOf(this.view.chosen) : -1;
    const chosen = ids[current < 0 ? 0 : (current + step + ids.length) % ids.length];
    const node = this.view.shape === "chart" ? this.flame.widestOf(chosen) : mainBoxOf(tree, chosen);
    byId("flame").focus();
    this.update(
      !node || this.flame.boxOf(node) ? { chosen } : { chosen, zoom: pathTo(node) },
      "going to matches",
    );
    this.flame.moveCursor(node);
  }
}
