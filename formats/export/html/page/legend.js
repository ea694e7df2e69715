import { KIND_NAMES } from "./details.js";
import { byId, element } from "./dom.js";
import { WALL } from "./events.js";
import { Style, styleOfKey } from "./profile.js";

/**
 * @param {string} className
 * @param {string} colour
 * @param {string} label
 */
function legendEntry(className, colour, label) {
  const entry = element("span", className, label);
  entry.style.setProperty("--swatch", colour);
  return entry;
}

/**
 * Explains the colours and patterns that this profile uses.
 * @param {import("./palette.js").Palette} palette
 * @param {import("./events.js").EventChoice} event
 */
export function showLegend(palette, event) {
  const { frames, differential } = palette.profile;
  const styles = [...new Set(frames.key.map(styleOfKey))];
  const has = (/** @type {number} */ kind) => styles.some((style) => (style & Style.KIND) === kind);
  const entries = differential
    ? [
        legendEntry("", palette.ofDirection(true, 1), "grew"),
        legendEntry("", palette.ofDirection(false, 1), "shrank"),
        legendEntry("", palette.neutral, "within noise"),
      ]
    : [legendEntry("", palette.ofStyle(Style.USER), KIND_NAMES[Style.USER])];
  if (styles.some((style) => style & Style.INLINED))
    entries.push(
      legendEntry("inlined", differential ? palette.neutral : palette.ofStyle(Style.INLINED), "inlined"),
    );
  for (const kind of [Style.KERNEL, Style.JIT, Style.PYTHON].filter(has))
    entries.push(legendEntry(differential ? "underlined" : "", palette.ofStyle(kind), KIND_NAMES[kind]));
  if (has(Style.CUT)) entries.push(legendEntry("hatched", palette.neutral, KIND_NAMES[Style.CUT]));
  if (event.name === WALL && !differential) entries.push(legendEntry("", palette.waiting, "waiting"));
  byId("legend").replaceChildren(...entries);
}
