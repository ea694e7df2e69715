import { byId, clamp } from "./dom.js";

const POINTER_GAP = 14;

export class Tooltip {
  constructor() {
    this.element = byId("tooltip");
    /** @type {unknown} */
    this.subject = null;
  }

  /**
   * @param {unknown} subject
   * @param {() => (Node | string)[]} describe called only if the subject has changed
   * @param {number} x in the window
   * @param {number} y
   */
  show(subject, describe, x, y) {
    const { element: tip } = this;
    if (subject !== this.subject) tip.replaceChildren(...describe());
    this.subject = subject;
    tip.hidden = false;
    const fitsBelow = y + POINTER_GAP + tip.offsetHeight <= innerHeight;
    const top = fitsBelow ? y + POINTER_GAP : Math.max(0, y - POINTER_GAP - tip.offsetHeight);
    tip.style.translate = `${clamp(x + POINTER_GAP, 0, innerWidth - tip.offsetWidth - 8)}px ${top}px`;
  }

  /**
   * @param {Node[]} content
   * @param {number} y in the window
   */
  showAbove(content, y) {
    this.show(content, () => content, 0, y);
    this.element.style.translate = `8px ${Math.max(0, y - this.element.offsetHeight - 4)}px`;
  }

  hide() {
    this.subject = null;
    this.element.hidden = true;
  }
}
