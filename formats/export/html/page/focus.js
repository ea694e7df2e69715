// Keeps the keyboard's place when the element that has it goes away.

import { byId } from "./dom.js";

/** @type {(candidate: Element | null) => boolean} */
const canHoldFocus = (candidate) =>
  Boolean(candidate?.getClientRects().length && !candidate.matches(":disabled"));

export class FocusKeeper {
  constructor() {
    /** @type {Element | null} what had the focus when the panel opened */
    this.opener = null;
  }

  /** @param {() => void} redraw */
  across(redraw) {
    const before = document.activeElement;
    if (byId("panel").hidden) this.opener = before;
    redraw();
    if (canHoldFocus(before)) return;
    const heirs = [byId("panel"), this.opener, byId("flame")];
    const heir = heirs.find((candidate) => candidate !== document.body && canHoldFocus(candidate));
    if (heir instanceof HTMLElement) heir.focus();
  }
}
