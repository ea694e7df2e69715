// The fields From and To. They never change what the reader has typed: while From is not before To,
// they are marked, and the span stays as it was.

import { byIdAs } from "./dom.js";

/** @typedef {import("./view.js").Span} Span */

export class SpanFields {
  /**
   * @param {import("./profile.js").Profile} profile
   * @param {import("./view.js").Update} update
   */
  constructor(profile, update) {
    this.limits = [profile.startNs, profile.endNs];
    this.update = update;
    this.fields = [byIdAs("from", HTMLInputElement), byIdAs("to", HTMLInputElement)];
    /** @type {Span | null} the last span that came from the fields */
    this.typed = null;
    this.fields.forEach((field, end) => {
      field.placeholder = `${Number((this.limits[end] / 1e9).toFixed(3))}`;
      field.addEventListener("change", () => this.onTyped());
    });
  }

  /** @param {Span | null} span */
  show(span) {
    if (span && span === this.typed) return;
    this.fields.forEach((field, end) => (field.value = span ? `${span[end] / 1e9}` : ""));
    this.complain("");
  }

  /** @param {string} problem */
  complain(problem) {
    for (const field of this.fields) {
      field.setAttribute("aria-invalid", `${problem !== ""}`);
      field.title = problem;
    }
  }

  onTyped() {
    const [from, to] = this.fields.map((field, end) =>
      field.value ? Math.round(field.valueAsNumber * 1e9) : this.limits[end],
    );
    const isSpan = from < to && Number.isFinite(to - from);
    this.complain(isSpan ? "" : "From must be before To");
    if (!isSpan) return;
    this.typed = this.fields.some((field) => field.value) ? [from, to] : null;
    this.update({ span: this.typed }, "typing a span");
  }
}
