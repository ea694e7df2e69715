// Draws the rows that are in sight.

import { sizeOf } from "./cost.js";
import { themeValue } from "./dom.js";
import { BOX_HEIGHT } from "./flame_layout.js";
import { withoutTemplates } from "./format.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";
import { matchedSize } from "./search.js";

/**
 * @typedef {object} PaintState
 * @property {import("./selection.js").Selection} selection
 * @property {import("./search.js").Matches | null} matches
 * @property {import("./palette.js").Palette} palette
 * @property {number} chosen a function to outline, or -1
 *
 * @typedef {import("./flame_layout.js").Box} Box
 */

const TEXT_MARGIN = 4;
const NARROWEST_LABELLED = 28;

export class FlamePainter {
  /**
   * @param {CanvasRenderingContext2D} context
   * @param {PaintState} paintState
   * @param {import("./flame_layout.js").Layout} layout
   */
  constructor(context, paintState, layout) {
    this.layout = layout;
    this.context = context;
    this.paintState = paintState;
    this.font = `11.5px ${themeValue("--font")}`;
    context.textBaseline = "middle";
  }

  /**
   * @param {import("./flame_layout.js").Row} row
   * @param {number} y
   */
  row(row, y) {
    for (const dust of row.dust) {
      this.context.fillStyle = this.paintState.palette.dust;
      this.context.fillRect(dust.x, y, dust.width, BOX_HEIGHT);
      this.hiddenMatches(dust, y);
    }
    for (const sliver of row.slivers) this.sliver(sliver, y);
    for (const box of row.boxes) this.box(box, y);
  }

  /**
   * @param {import("./flame_layout.js").Sliver} sliver
   * @param {number} y
   */
  sliver({ key, x, width }, y) {
    const { matches, palette } = this.paintState;
    const matched = matches?.functions[functionOfKey(key)];
    this.context.globalAlpha = matches && !matched ? 0.25 : 0.6;
    this.context.fillStyle = matched ? palette.match : palette.ofFunction(key);
    this.context.fillRect(x, y, width, BOX_HEIGHT);
    this.context.globalAlpha = 1;
  }

  /**
   * @param {import("./call_tree.js").TreeNode} node
   * @param {boolean} matched
   */
  colourOf({ key, cost }, matched) {
    const { selection, palette } = this.paintState;
    if (key < 0) return palette.neutral;
    if (selection.judge) return selection.judge.hasChanged(cost) ? palette.ofChange(cost) : palette.neutral;
    return matched ? palette.match : palette.ofFunction(key);
  }

  /**
   * Marks the share of the dust that holds a match, which zooming would show.
   * @param {import("./flame_layout.js").Dust} dust
   * @param {number} y
   */
  hiddenMatches(dust, y) {
    const { matches, palette } = this.paintState;
    if (!matches) return;
    let [matched, all] = [0, 0];
    for (const node of dust.nodes) {
      all += sizeOf(node.cost);
      matched += matchedSize(matches, node);
    }
    this.context.fillStyle = palette.match;
    this.context.fillRect(dust.x, y + BOX_HEIGHT - 4, (dust.width * matched) / all, 4);
  }

  /**
   * @param {Box} box
   * @param {number} y
   */
  box({ node, x, width: fullWidth }, y) {
    const { context } = this;
    const { selection, matches, palette, chosen } = this.paintState;
    const width = fullWidth - Math.min(1, fullWidth / 5);
    const isRoot = node.key < 0;
    const style = isRoot ? Style.USER : styleOfKey(node.key);
    const kind = style & Style.KIND;
    const matched = Boolean(matches?.functions[functionOfKey(node.key)]);
    const { differential, functions } = selection.profile;
    const waitingShare =
      isRoot || matched || selection.event.waits ? 0 : node.cost.waiting / (node.cost.after || 1);

    context.globalAlpha = !matched && (matches || node.depth < this.layout.zoomed.depth) ? 0.4 : 1;
    context.fillStyle = this.colourOf(node, matched);
    context.fillRect(x, y, width * (1 - waitingShare), BOX_HEIGHT);
    if (waitingShare) {
      context.fillStyle = palette.waiting;
      context.fillRect(x + width * (1 - waitingShare), y, width * waitingShare, BOX_HEIGHT);
    }
    if (kind === Style.CUT) this.hatch(x, y, width);
    else if (kind !== Style.USER && (differential || matched || waitingShare)) {
      context.fillStyle = palette.ofStyle(kind);
      context.fillRect(x, y + BOX_HEIGHT - 3, width, 3);
    }
    if (matched && differential) this.outline(x, y, width, palette.match);
    if (!isRoot && functionOfKey(node.key) === chosen) this.outline(x, y, width, palette.text);
    if (context.globalAlpha < 1) context.globalAlpha = 0.7;
    if (width >= NARROWEST_LABELLED && !isRoot)
      this.label(functions[functionOfKey(node.key)], style, x, y, width);
    if (isRoot && !this.layout.ruler) this.label(["all", 0, 0, 0], style, x, y, width);
    context.globalAlpha = 1;
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} width
   */
  hatch(x, y, width) {
    const { context } = this;
    context.save();
    context.beginPath();
    context.rect(x, y, width, BOX_HEIGHT);
    context.clip();
    context.beginPath();
    for (let left = x - BOX_HEIGHT; left < x + width; left += 7) {
      context.moveTo(left, y + BOX_HEIGHT);
      context.lineTo(left + BOX_HEIGHT, y);
    }
    context.globalAlpha *= 0.35;
    context.lineWidth = 1.5;
    context.strokeStyle = this.paintState.palette.faintText;
    context.stroke();
    context.restore();
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} width
   * @param {string} colour
   */
  outline(x, y, width, colour) {
    this.context.strokeStyle = colour;
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.75, y + 0.75, Math.max(width - 1.5, 0), BOX_HEIGHT - 1.5);
  }

  /**
   * @param {import("./profile.js").FunctionRow} row
   * @param {number} style
   * @param {number} x
   * @param {number} y
   * @param {number} width
   */
  label(row, style, x, y, width) {
    const { context } = this;
    context.font = style & Style.INLINED ? `italic ${this.font}` : this.font;
    context.fillStyle = this.paintState.palette.text;
    context.fillText(this.fit(row, width - 2 * TEXT_MARGIN), x + TEXT_MARGIN, y + BOX_HEIGHT / 2 + 0.5);
  }

  /**
   * Gives up template arguments first, then outer scopes, then the end.
   * @param {import("./profile.js").FunctionRow} row
   * @param {number} room in pixels
   */
  fit(row, room) {
    const fits = (/** @type {string} */ text) =>
      text.length * 2 < room && this.context.measureText(text).width <= room;
    const [name] = row;
    if (fits(name)) return name;
    let short = withoutTemplates(row);
    while (!fits(short) && short.indexOf("::") > 0) short = short.slice(short.indexOf("::") + 2);
    if (fits(short)) return short;
    const characters = [...short.slice(0, room / 2)];
    let [enough, tooMany] = [0, characters.length];
    while (tooMany - enough > 1) {
      const middle = (enough + tooMany) >> 1;
      if (fits(`${characters.slice(0, middle).join("")}…`)) enough = middle;
      else tooMany = middle;
    }
    return `${characters.slice(0, enough).join("")}…`;
  }
}
