// The events that the reader can choose, and which of them the page opens on.

/**
 * @typedef {import("./profile.js").Description} Description
 *
 * @typedef {object} EventChoice
 * @property {string} name
 * @property {string} unit
 * @property {boolean} waits all of its samples are waits
 * @property {boolean[]} counts for each recorded event, whether it is part of this one
 * @property {number} weight of all its samples
 */

export const WALL = "wall";
const PARTS_OF_WALL = ["cpu", "off-cpu", "runnable"];
/** A program that ran for less than this share of the recording is mostly waiting. */
const IDLE_SHARE = 0.25;

/**
 * The recorded events, and `wall` if there is more than one of its parts.
 * @param {Description} description
 * @param {import("./profile.js").Samples} samples
 * @returns {EventChoice[]}
 */
export function listEventChoices({ events }, samples) {
  const choices = events.map((event) => ({
    ...event,
    counts: events.map((other) => other === event),
    weight: 0,
  }));
  for (let i = 0; i < samples.count; i++) choices[samples.event[i]].weight += samples.weight[i];
  const counts = events.map(({ name }) => PARTS_OF_WALL.includes(name));
  const parts = choices.filter((_, event) => counts[event]);
  const weight = parts.reduce((sum, part) => sum + part.weight, 0);
  if (parts.length > 1) choices.push({ name: WALL, unit: "nanoseconds", waits: false, counts, weight });
  return choices.length ? choices : [{ name: "cpu", unit: "", waits: false, counts, weight }];
}

/**
 * In wall time every thread and every moment costs the same. Only CPU time tells them apart.
 * @param {import("./profile.js").Profile} profile
 * @param {EventChoice} event
 * @returns {EventChoice} `cpu` for `wall`, and otherwise the event itself
 */
export function busyPartOf({ choices }, event) {
  if (event.name !== WALL) return event;
  return choices.find(({ name }) => name === "cpu") ?? event;
}

/**
 * Whether the main event is CPU time, and the program used little of it.
 * @param {import("./profile.js").Profile} profile
 */
export const isMostlyWaiting = ({ choices: [main], differential, startNs, endNs }) =>
  !differential && main.name === "cpu" && main.weight < IDLE_SHARE * (endNs - startNs);

/** @param {import("./profile.js").Profile} profile */
export function openingEvent(profile) {
  const { choices } = profile;
  const wall = choices.find(({ name }) => name === WALL);
  if (!wall) return choices[0];
  const waitsLead = isMostlyWaiting(profile) && wall.weight > 2 * choices[0].weight;
  return profile.mainEvent === WALL || waitsLead ? wall : choices[0];
}
