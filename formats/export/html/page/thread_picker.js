// The choice of threads. They are grouped by name, as a build has thousands of short processes and
// the two sides of a comparison share no thread ID.

import { element, byIdAs } from "./dom.js";
import { busyPartOf } from "./events.js";
import { countOf, formatShare } from "./format.js";

/**
 * @typedef {import("./profile.js").Profile} Profile
 * @typedef {{value: string, label: string, threads: number[], weight: number}} Choice
 */

/** @param {string} value */
const isOneThread = (value) => value.startsWith("t");

export class ThreadPicker {
  /**
   * @param {Profile} profile
   * @param {import("./view.js").Update} update
   */
  constructor(profile, update) {
    this.profile = profile;
    this.select = byIdAs("threads", HTMLSelectElement);
    /** @type {Map<string, number[]>} */
    this.threadsOfValue = new Map();
    /** The weight of each thread, for the event on show. */
    this.weights = new Float64Array(profile.threads.length);
    /** The same without the waits of wall time. */
    this.busyWeights = new Float64Array(profile.threads.length);
    this.total = 0;
    this.select.addEventListener("change", () => update({ threads: this.select.value }));
  }

  /**
   * @param {number[]} threads
   * @param {string} prefix makes the values unique
   * @param {(thread: Profile["threads"][0]) => string} labelOf
   * @returns {Choice[]} one for each label, the costliest first
   */
  group(threads, prefix, labelOf) {
    /** @type {Map<string, Choice>} */
    const choices = new Map();
    for (const thread of threads) {
      const label = labelOf(this.profile.threads[thread]);
      const choice = choices.get(label) ?? { value: `${prefix}${thread}`, label, threads: [], weight: 0 };
      choice.threads.push(thread);
      choice.weight += this.weights[thread];
      choices.set(label, choice);
    }
    return [...choices.values()].sort((a, b) => b.weight - a.weight);
  }

  /**
   * @param {Choice} choice
   * @param {string} label
   */
  option({ value, threads, weight }, label) {
    this.threadsOfValue.set(value, threads);
    return new Option(`${label} – ${formatShare(weight, this.total)}`, value);
  }

  /** @param {Choice} program the threads of the processes with one name */
  optionGroup(program) {
    const { differential } = this.profile;
    const counted = (/** @type {Choice} */ { label, threads }) =>
      differential ? label : `${label} (${countOf(threads.length, "thread")})`;
    const options = element("optgroup", "");
    options.label = program.label;
    const names = this.group(program.threads, "n", (thread) => thread.name);
    if (names.length > 1) options.append(this.option(program, `all of ${counted(program)}`));
    for (const name of names) {
      if (differential || name.threads.length > 1) options.append(this.option(name, counted(name)));
      if (differential) continue;
      for (const one of this.group(name.threads, "t", (thread) => `${thread.name} ${thread.tid}`))
        options.append(this.option(one, one.label));
    }
    return options;
  }

  /** @param {import("./events.js").EventChoice} event */
  list(event) {
    const { samples, threads } = this.profile;
    const sampled = new Uint8Array(threads.length);
    const busyPart = busyPartOf(this.profile, event);
    this.weights.fill(0);
    this.busyWeights.fill(0);
    for (let i = 0; i < samples.count; i++) {
      sampled[samples.thread[i]] = 1;
      if (event.counts[samples.event[i]]) this.weights[samples.thread[i]] += samples.weight[i];
      if (busyPart.counts[samples.event[i]]) this.busyWeights[samples.thread[i]] += samples.weight[i];
    }
    this.total = this.weights.reduce((sum, weight) => sum + weight, 0);
    this.select.replaceChildren(new Option("All threads", ""));
    const listed = [...threads.keys()].filter((thread) => sampled[thread]);
    for (const program of this.group(listed, "p", (thread) => thread.process))
      this.select.append(this.optionGroup(program));
  }

  /**
   * @param {string} value
   * @returns {string} that of the busiest thread among those that the value stands for
   */
  busiestOf(value) {
    const threads = this.threadsOfValue.get(value) ?? [...this.weights.keys()];
    const among = new Set(threads);
    let [best, most] = ["", -1];
    for (const [other, members] of this.threadsOfValue) {
      if (!isOneThread(other) || !among.has(members[0])) continue;
      const weight = members.reduce((sum, thread) => sum + this.busyWeights[thread], 0);
      if (weight > most) [best, most] = [other, weight];
    }
    return best;
  }

  /**
   * @param {string} value
   * @param {boolean} onlyOne
   * @returns {Uint8Array} 1 for each thread that the value stands for
   */
  pick(value, onlyOne) {
    const shown = onlyOne ? this.busiestOf(value) : value;
    const threads = this.threadsOfValue.get(shown);
    const picked = new Uint8Array(this.profile.threads.length).fill(threads ? 0 : 1);
    for (const thread of threads ?? []) picked[thread] = 1;
    for (const option of this.select.options) option.disabled = onlyOne && !isOneThread(option.value);
    this.select.value = threads ? shown : "";
    return picked;
  }
}
