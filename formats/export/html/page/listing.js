// The chosen function's source lines and instructions, with what each costs in the selection.

import { costCell } from "./cells.js";
import { addCost, noCost } from "./cost.js";
import { element } from "./dom.js";
import { baseName, formatPlace } from "./format.js";
import { Style, functionOfKey } from "./profile.js";

/**
 * What `export --source` adds for one function. formats/export/html/listings.c writes it.
 * @typedef {object} Listing
 * @property {number} id the function
 * @property {{path: string, note: string, lines: Record<number, string>}[]} files
 * @property {string} note why there is no machine code
 * @property {Instruction[]} instructions each frame of the function has the index of one
 *
 * `file` is a base name. `inlined` is what the function inlined there, and `host` what it
 * is inlined into, where that differs from the instruction before.
 * @typedef {[address: string, text: string, followsGap: boolean, isJumpTarget: boolean, file: string, line: number, inlined: string, host: string]} Instruction
 *
 * @typedef {import("./selection.js").Selection} Selection
 * @typedef {import("./cost.js").Cost} Cost
 * @typedef {{self: Cost, total: Cost, countedUpTo: number}} LineCost
 * @typedef {{title: string, note: string, rows: HTMLElement[]}} ListingPart
 */

const LEFT_OUT = "The page had no room for this function's code. Export it with --focus.";

/** @type {(listings: Listing[] | undefined, id: number) => Listing | undefined} */
const listingOf = (listings, id) => listings?.find((listing) => listing.id === id);

/**
 * Sums a function's frames in groups. A sample counts once in a group, however often it recurs there.
 * @template Group
 * @param {Selection} selection
 * @param {number} id
 * @param {(frame: number) => Group} groupOf
 * @param {(point: number, leaf: number) => boolean} isOwn whether a stack's cost is that of the point itself
 */
function costByFrames({ profile, sums }, id, groupOf, isOwn) {
  const { pointCount, key, frame, end, firstStack, endStack, leaf } = profile.stacks;
  /** @type {Map<Group, LineCost>} */
  const costs = new Map();
  for (let point = 1; point < pointCount; point++) {
    if (functionOfKey(key[point]) !== id) continue;
    const group = groupOf(frame[point]);
    const cost = costs.get(group) ?? { self: noCost(), total: noCost(), countedUpTo: 0 };
    if (point < cost.countedUpTo) continue;
    cost.countedUpTo = end[point];
    addCost(cost.total, sums, firstStack[point], endStack[point]);
    for (let stack = firstStack[point]; stack < endStack[point]; stack++)
      if (isOwn(point, leaf[stack])) addCost(cost.self, sums, stack, stack + 1);
    if (cost.total.samples) costs.set(group, cost);
  }
  return costs;
}

/**
 * @param {Selection} selection
 * @param {LineCost | undefined} cost
 * @param {string} label a line's number or an address
 * @param {string} text
 */
function listingRow(selection, cost, label, text) {
  const cells = [cost?.self, cost?.total].map((part) =>
    part?.samples ? costCell(selection, part) : element("td", "number"),
  );
  const row = element("tr", "", ...cells, element("td", "label faint", label), element("td", "code", text));
  row.dataset.self = `${cost?.self.after ?? 0}`;
  row.dataset.total = `${cost?.total.after ?? 0}`;
  return row;
}

/** @param {string} text */
const remarkRow = (text) =>
  element(
    "tr",
    "remark faint",
    element("td", "number"),
    element("td", "number"),
    element("td", "label"),
    element("td", "code", text),
  );

/**
 * The panel opens at this row: the costliest itself or, in a function that mostly calls, with its calls.
 * @param {HTMLElement[]} rows
 */
function markHottest(rows) {
  const weights = (/** @type {string} */ field) => rows.map((row) => Number(row.dataset[field] ?? 0));
  const highest = (/** @type {number[]} */ values) =>
    values.reduce((most, value) => Math.max(most, value), 0);
  const [own, totals] = [weights("self"), weights("total")];
  const ranked = 2 * own.reduce((sum, weight) => sum + weight, 0) >= highest(totals) ? own : totals;
  rows[ranked.indexOf(highest(ranked))]?.classList.add("hottest");
}

/**
 * @param {ListingPart[]} parts
 * @param {string} label the heading of the numbers
 */
function listingTables(parts, label) {
  markHottest(parts.flatMap(({ rows }) => rows));
  return parts.flatMap(({ title, note, rows }) => {
    const headings = [
      element("th", "number", "Self"),
      element("th", "number", "Total"),
      element("th", "label", label),
      element("th", ""),
    ];
    return [
      ...(title ? [element("h3", "", title)] : []),
      ...(note ? [element("p", "note", note)] : []),
      ...(rows.length ? [element("table", "listing", element("tr", "faint", ...headings), ...rows)] : []),
    ];
  });
}

/**
 * @param {Selection} selection
 * @param {Listing | undefined} listing
 * @param {string} path
 * @param {Map<number, LineCost>} costs by line
 * @returns {ListingPart}
 */
function filePart(selection, listing, path, costs) {
  const { lines = {}, note = "" } = listing?.files.find((file) => file.path === path) ?? {};
  const numbers = [...new Set([...Object.keys(lines).map(Number), ...costs.keys()])]
    .filter(Boolean)
    .sort((a, b) => a - b);
  const rows = numbers.flatMap((line, index) => [
    ...(index && numbers[index - 1] < line - 1 ? [remarkRow("⋯")] : []),
    listingRow(selection, costs.get(line), `${line}`, lines[line] ?? ""),
  ]);
  if (costs.has(0)) rows.push(listingRow(selection, costs.get(0), "", "[no line information]"));
  return { title: path, note: listing ? note : LEFT_OUT, rows };
}

/**
 * @param {Selection} selection
 * @param {number} id a function
 */
export function sourceListing(selection, id) {
  const { frames, stacks, strings, listings } = selection.profile;
  const lineOf = (/** @type {number} */ frame) => `${frames.file[frame]} ${frames.line[frame]}`;
  const isOwn = (/** @type {number} */ point, /** @type {number} */ leaf) =>
    functionOfKey(stacks.key[leaf]) === id && lineOf(stacks.frame[leaf]) === lineOf(stacks.frame[point]);
  /** @type {Map<number, Map<number, LineCost>>} */
  const files = new Map();
  for (const [place, cost] of costByFrames(selection, id, lineOf, isOwn)) {
    const [file, line] = place.split(" ").map(Number);
    files.set(file, (files.get(file) ?? new Map()).set(line, cost));
  }
  const parts = [...files].map(([file, costs]) =>
    filePart(selection, listingOf(listings, id), strings[file], costs),
  );
  return listingTables(parts, "Line");
}

/**
 * @param {Listing} listing
 * @param {Instruction} instruction
 * @returns {string} its source line, and what is inlined there
 */
function describeOrigin({ files }, [, , , , file, line, inlined]) {
  const namesakes = files.filter(({ path }) => baseName(path) === file);
  const text = namesakes.length === 1 ? namesakes[0].lines[line]?.trim() : "";
  return [formatPlace(file, line), text, inlined && `[inlined ${inlined}]`].filter(Boolean).join("  ");
}

/**
 * Self is the instruction's own cost, even if it is inlined from elsewhere. Total adds what it calls.
 * @param {Selection} selection
 * @param {number} id a function
 */
export function assemblyListing(selection, id) {
  const { frames, stacks, listings } = selection.profile;
  const listing = listingOf(listings, id);
  if (!listing) return listingTables([{ title: "", note: LEFT_OUT, rows: [] }], "");
  const instructionOf = (/** @type {number} */ frame) => frames.instruction[frame];
  const isOwn = (/** @type {number} */ point, /** @type {number} */ leaf) => {
    for (let inner = leaf; inner >= point; inner = stacks.parent[inner]) {
      const isAtInstruction = instructionOf(stacks.frame[inner]) === instructionOf(stacks.frame[point]);
      if (functionOfKey(stacks.key[inner]) === id && isAtInstruction) return true;
      if (!(stacks.key[inner] & Style.INLINED)) break;
    }
    return false;
  };
  const costs = costByFrames(selection, id, instructionOf, isOwn);
  /** @type {ListingPart[]} */
  const parts = [{ title: "", note: listing.note, rows: [] }];
  let lastOrigin = "";
  listing.instructions.forEach((instruction, index) => {
    const [address, text, followsGap, isJumpTarget, , , , host] = instruction;
    if (host) parts.push({ title: `In ${host}`, note: "", rows: [] });
    const { rows } = parts[parts.length - 1];
    const origin = describeOrigin(listing, instruction);
    if (followsGap && rows.length) rows.push(remarkRow("⋯"));
    if (origin && (origin !== lastOrigin || !rows.length)) rows.push(remarkRow(origin));
    rows.push(listingRow(selection, costs.get(index), isJumpTarget ? `→ ${address}` : address, text));
    lastOrigin = origin;
  });
  if (costs.has(-1))
    parts[parts.length - 1].rows.push(listingRow(selection, costs.get(-1), "", "[no machine code]"));
  return listingTables(parts, "Address");
}
