// Reads the profile out of the page. formats/export/html/html.c writes it.

import { readStackTree } from "./stack_tree.js";

/**
 * @typedef {object} Run
 * @property {number} side 0, or 1 for the later profile of a comparison
 * @property {string} command
 * @property {number} durationNs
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
 * @property {{label: string, scale: number, filters: string}[]} sides two in a comparison
 * @property {string} per what the scales divide by, such as "/s"; often empty
 * @property {Run[]} runs
 * @property {{name: string, unit: string, waits: boolean}[]} events
 * @property {{run: number, tid: number, process: string, name: string}[]} threads
 * @property {FunctionRow[]} functions
 * @property {string[]} strings the modules and files; string 0 is empty
 * @property {number} sampleCount
 * @property {{frames: number, stacks: number, points: number}} counts
 *
 * @typedef {ReturnType<typeof readFrames>} Frames
 * @typedef {import("./stack_tree.js").StackTree} Stacks
 * @typedef {ReturnType<typeof readSamples>} Samples
 * @typedef {Description & {frames: Frames, stacks: Stacks, samples: Samples, differential: boolean,
 *   startNs: number, endNs: number}} Profile
 */

/** A frame's style: its kind in the low bits, and a flag. CUT stands for callers that are missing. */
export const Style = { USER: 0, KERNEL: 1, JIT: 2, CUT: 3, KIND: 3, INLINED: 4, COUNT: 8 };

/**
 * Frames with one key share a box of the graph.
 * @param {number} key
 */
export const functionOfKey = (key) => key >> 3;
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
 * @param {() => number} next
 * @param {number} count
 */
function readFrames(next, count) {
  const [key, file, line] = [0, 1, 2].map(() => new Int32Array(count));
  for (let i = 0; i < count; i++) {
    key[i] = next() * Style.COUNT + next();
    file[i] = next();
    line[i] = next();
  }
  return { count, key, file, line };
}

/**
 * @param {() => number} next
 * @param {number} count
 */
function readSamples(next, count) {
  const [timeNs, weight] = [0, 1].map(() => new Float64Array(count));
  const [event, thread, stack] = [0, 1, 2].map(() => new Int32Array(count));
  for (let i = 0, microseconds = 0; i < count; i++) {
    const zigzag = next();
    microseconds += zigzag % 2 ? -(zigzag + 1) / 2 : zigzag / 2;
    timeNs[i] = microseconds * 1000;
    event[i] = next();
    thread[i] = next();
    stack[i] = next();
    weight[i] = next();
  }
  return { count, timeNs, event, thread, stack, weight };
}

/**
 * The whole recording, unless the samples are of a window of it.
 * @param {Description} description
 * @param {Samples} samples
 */
function coveredSpan(description, samples) {
  let [startNs, endNs] = [Infinity, 0];
  for (let i = 0; i < samples.count; i++) {
    const length = description.events[samples.event[i]].waits ? samples.weight[i] : 0;
    startNs = Math.min(startNs, samples.timeNs[i]);
    endNs = Math.max(endNs, samples.timeNs[i] + length + 1000);
  }
  const { filters } = description.sides[0];
  if (!filters.includes("--to"))
    endNs = description.runs.reduce((latest, run) => Math.max(latest, run.durationNs), endNs);
  const startsLate = samples.count && (filters.includes("--from") || startNs > endNs / 2);
  return { startNs: startsLate ? startNs : 0, endNs: endNs || 1e9 };
}

/** @returns {Promise<Profile>} */
export async function loadProfile() {
  /** @type {Description} */
  const description = JSON.parse(textOf("description"));
  const { counts } = description;
  const samples = readSamples(await openNumbers("samples"), description.sampleCount);
  const frames = readFrames(await openNumbers("frames"), counts.frames);
  const stacks = readStackTree(await openNumbers("stacks"), counts, frames.key, samples.stack);
  return {
    ...description,
    ...coveredSpan(description, samples),
    differential: description.sides.length === 2,
    samples,
    frames,
    stacks,
  };
}
