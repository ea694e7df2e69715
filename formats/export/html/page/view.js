// What the reader has chosen. It is kept in the address, so that a link shows the same thing.

/** @typedef {import("./profile.js").Profile} Profile */

/**
 * @typedef {object} View
 * @property {number} event
 * @property {string} threads a value of the thread picker; empty for all
 * @property {[number, number] | null} span in nanoseconds
 * @property {boolean} inverted
 * @property {string} search
 * @property {number[]} zoom the keys of the boxes from the root to the zoomed one
 * @property {number} chosen the function whose callers and callees are shown, or -1
 *
 * @typedef {(change: Partial<View>) => void} Update
 */

/**
 * @param {Profile} profile
 * @returns {View}
 */
export function viewFromAddress(profile) {
  const words = new URLSearchParams(location.hash.slice(1));
  const [from, to] = ["from", "to"].map((name) => Math.round(parseFloat(words.get(name) ?? "") * 1e9));
  const chosen = parseInt(words.get("function") ?? "", 10);
  return {
    event: Math.max(
      0,
      profile.events.findIndex(({ name }) => name === words.get("event")),
    ),
    threads: words.get("threads") ?? "",
    span: from < to ? [from, to] : null,
    inverted: words.has("inverted"),
    search: words.get("search") ?? "",
    zoom:
      words
        .get("zoom")
        ?.split(".")
        .map((key) => parseInt(key, 36)) ?? [],
    chosen: chosen in profile.functions ? chosen : -1,
  };
}

/**
 * @param {Profile} profile
 * @param {View} view
 */
export function viewToAddress(profile, view) {
  const words = Object.entries({
    event: view.event ? profile.events[view.event].name : "",
    threads: view.threads,
    from: view.span ? `${view.span[0] / 1e9}` : "",
    to: view.span ? `${view.span[1] / 1e9}` : "",
    inverted: view.inverted ? "1" : "",
    search: view.search,
    zoom: view.zoom.map((key) => key.toString(36)).join("."),
    function: view.chosen >= 0 ? `${view.chosen}` : "",
  });
  try {
    history.replaceState(null, "", `#${new URLSearchParams(words.filter(([, value]) => value))}`);
  } catch {
    // A sandboxed frame has no address of its own to change.
  }
}
