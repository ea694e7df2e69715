// Reads the profile out of the page. formats/export/html/html.c writes it.

import { listEventChoices } from "./events.js";
import { readStackTree } from "./stack_tree.js";

/**
 * @typedef {object} Run
 * @property {number} side 0, or 1 for the later profile of a comparison
 * @property {string} command
 * @property {number} durationNs
 * @property {number} startNs what was exported of it
 * @property {number} endNs
 * @property {number} scale turns its weights into rates, if the page shows those; else 1
 * @property {[string, string][]} facts
 * @property {{event: string, samples: number, complete: number, guessed: number, unnamed: number}[]} events
 * @property {{startNs: number, endNs: number, reason: string}[]} gaps
 * @property {{severity: string, kind: string, subject: string, samples: number, advice: string}[]} diagnostics
 *
 * A function has a `bareName` if its name has template arguments: the name without them.
 * @typedef {[name: string, module: number, file: number, line: number, bareName?: string]} FunctionRow
 *
 * @typedef {object} Description
 * @property {string} title
 * @property {string[]} notes
 * @property {{label: string, filters: string}[]} sides two in a comparison
 * @property {string} per what the scales divide by, such as "/s"; often empty
 * @property {boolean} byTotal a comparison tests functions with what they call
 * @property {string} mainEvent
 * @property {Run[]} runs
 * @property {{name: string, unit: string, waits: boolean}[]} events
 * @property {{run: number, tid: number, process: string, name: string}[]} threads
 * @property {FunctionRow[]} functions
 * @property {string[]} strings the modules, files and reasons for waiting; string 0 is empty
 * @property {number} sampleCount
 * @property {{frames: number, stacks: number, points: number, wakers: number}} counts
 * @property {import("./listing.js").Listing[]} [listings] with `export --source`
 *
 * @typedef {ReturnType<typeof readFrames>} Frames
 * @typedef {import("./stack_tree.js").StackTree} Stacks
 * @typedef {ReturnType<typeof readSamples>} Samples
 * @typedef {Description & {frames: Frames, stacks: Stacks, samples: Samples, differential: boolean,
 *   wakers: ReturnType<typeof readWakers>, choices: import("./events.js").EventChoice[],
 *   startNs: number, endNs: number}} Profile
 */

/** A frame's style: its kind in the low bits, and a flag. CUT stands for callers that are missing. */
export const Style = { USER: 0, KERNEL: 1, JIT: 2, PYTHON: 3, CUT: 4, KIND: 7, INLINED: 8, COUNT: 16 };

/** What is left of a stack whose frames are all hidden. */
const ALL_HIDDEN = "[hidden]";

/**
 * Frames with one key share a box of the graph.
 * @param {number} key
 */
export const functionOfKey = (key) => key >> 4;
/** @param {number} key */
export const styleOfKey = (key) => key & (Style.COUNT - 1);

/** @param {string} id */
const textOf = (id) => document.getElementById(id)?.textContent ?? "";

/**
 * @param {string} id an element that holds LEB128 numbers, deflated, in base64
 * @returns {Promise<() => number>} gives the next number
 */
async function openNumbers(id) {
  const text = atob(textOf(id));
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  let offset = 0;
  return () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      if (offset === bytes.length) throw new Error(`its ${id} are cut short`);
      const byte = bytes[offset++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  };
}

/**
 * The file's frames, and after them one for `ALL_HIDDEN`, whose function is added if need be.
 * @param {() => number} next
 * @param {Description} description
 */
function readFrames(next, { counts, functions }) {
  const [key, file, line, instruction] = [0, 1, 2, 3].map(() => new Int32Array(counts.frames + 1));
  for (let i = 0; i < counts.frames; i++) {
    key[i] = next() * Style.COUNT + next();
    file[i] = next();
    line[i] = next();
    instruction[i] = next() - 1;
  }
  if (!functions.some(([name]) => name === ALL_HIDDEN)) functions.push([ALL_HIDDEN, 0, 0, 0]);
  key[counts.frames] = functions.findIndex(([name]) => name === ALL_HIDDEN) * Style.COUNT;
  instruction[counts.frames] = -1;
  return { key, file, line, instruction, allHidden: counts.frames };
}

/**
 * Each is a reason for waiting, with the thread and the stack that ended the wait, or -1 for those.
 * @param {() => number} next
 * @param {number} count
 */
function readWakers(next, count) {
  const [reason, thread, stack] = [0, 1, 2].map(() => new Int32Array(count));
  for (let i = 0; i < count; i++) [reason[i], thread[i], stack[i]] = [next(), next() - 1, next() - 1];
  return { count, reason, thread, stack };
}

/**
 * `lengthNs` is 0 but for a wait, which weighs more than it lasts if it stands for several.
 * `detail` is a wait's waker plus one or, in a comparison, an allocation's size. Otherwise it is 0.
 * @param {() => number} next
 * @param {Description} description
 */
function readSamples(next, { sampleCount: count, events }) {
  const [timeNs, weight, lengthNs, detail] = [0, 1, 2, 3].map(() => new Float64Array(count));
  const [event, thread, stack] = [0, 1, 2].map(() => new Int32Array(count));
  for (let i = 0, microseconds = 0; i < count; i++) {
    const zigzag = next();
    microseconds += zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    timeNs[i] = microseconds * 1000;
    event[i] = next();
    thread[i] = next();
    stack[i] = next();
    weight[i] = next();
    lengthNs[i] = next() || (events[event[i]].waits ? weight[i] : 0);
    detail[i] = next();
  }
  return { count, timeNs, event, thread, stack, weight, lengthNs, detail };
}

/**
 * The whole recording, unless the samples are of a window of it.
 * @param {Description} description
 * @param {Samples} samples
 */
function coveredSpan(description, samples) {
  let [startNs, endNs] = [Infinity, 0];
  for (let i = 0; i < samples.count; i++) {
    startNs = Math.min(startNs, samples.timeNs[i]);
    endNs = Math.max(endNs, samples.timeNs[i] + samples.lengthNs[i] + 1000);
  }
  const { runs } = description;
  endNs = runs.reduce((latest, run) => Math.max(latest, run.endNs), endNs);
  if (!samples.count || startNs <= endNs / 2)
    startNs = runs.reduce((earliest, run) => Math.min(earliest, run.startNs), Math.min(startNs, endNs));
  return { startNs, endNs: endNs > startNs ? endNs : startNs + 1e9 };
}

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  /** @type {Description} */
  const description = JSON.parse(textOf("description"));
  const { counts } = description;
  const samples = readSamples(await openNumbers("samples"), description);
  const frames = readFrames(await openNumbers("frames"), description);
  const wakers = readWakers(await openNumbers("wakers"), counts.wakers);
  const stacks = readStackTree(await openNumbers("stacks"), counts, frames.key, [
    samples.stack,
    wakers.stack,
  ]);
  return {
    ...description,
    ...coveredSpan(description, samples),
    differential: description.sides.length === 2,
    samples,
    frames,
    stacks,
    wakers,
    choices: listEventChoices(description, samples),
  };
}
