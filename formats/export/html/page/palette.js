// The colours of boxes. Hue tells the kind of code or, in a comparison, the direction of a change.

import { changeOf } from "./cost.js";
import { themeValue } from "./dom.js";
import { Style, functionOfKey, styleOfKey } from "./profile.js";

/** For user, kernel, JIT and Python code: the first hue, the range of hues, and how vivid they are. */
const KIND_HUES = [
  [10, 36, 1],
  [200, 22, 0.85],
  [128, 30, 0.52],
  [318, 24, 0.62],
];
const [GROWN_HUE, SHRUNK_HUE] = [6, 212];

/**
 * @param {string} text
 * @returns {number} from 0 to 1
 */
function scatter(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return ((hash ^ (hash >>> 15)) & 1023) / 1023;
}

export class Palette {
  /** @param {import("./profile.js").Profile} profile */
  constructor(profile) {
    this.profile = profile;
    this.text = themeValue("--text");
    this.faintText = themeValue("--faint");
    this.neutral = themeValue("--neutral");
    this.dust = themeValue("--dust");
    this.match = themeValue("--match");
    this.waiting = themeValue("--waiting");
    this.saturation = Number(themeValue("--box-saturation"));
    this.lightness = Number(themeValue("--box-lightness"));
    this.paleLightness = Number(themeValue("--pale-lightness"));
    /** @type {Map<number, string>} */
    this.ofKey = new Map();
  }

  /**
   * @param {number} hue
   * @param {number} strength from 0, which is near the background, to 1
   */
  shade(hue, strength, vividness = 1) {
    const lightness = this.paleLightness + (this.lightness - this.paleLightness) * strength;
    return `hsl(${hue} ${this.saturation * vividness}% ${lightness}%)`;
  }

  /**
   * @param {number} style
   * @param {number} place in the kind's range of hues, from 0 to 1
   */
  ofStyle(style, place = 0.5) {
    const hues = KIND_HUES[style & Style.KIND];
    if (!hues) return this.neutral;
    return this.shade(hues[0] + hues[1] * place, style & Style.INLINED ? 0.35 : 1, hues[2]);
  }

  /**
   * The functions of a module are close in colour.
   * @param {number} key
   */
  ofFunction(key) {
    let colour = this.ofKey.get(key);
    if (!colour) {
      const [name, module] = this.profile.functions[functionOfKey(key)];
      colour = this.ofStyle(
        styleOfKey(key),
        0.4 * scatter(this.profile.strings[module]) + 0.6 * scatter(name),
      );
      this.ofKey.set(key, colour);
    }
    return colour;
  }

  /**
   * @param {boolean} grown
   * @param {number} strength
   */
  ofDirection(grown, strength) {
    return this.shade(grown ? GROWN_HUE : SHRUNK_HUE, strength);
  }

  /** @param {import("./cost.js").Cost} cost */
  ofChange(cost) {
    const share = changeOf(cost) / Math.max(cost.before, cost.after);
    return this.ofDirection(share > 0, 0.15 + Math.sqrt(Math.abs(share)));
  }
}
