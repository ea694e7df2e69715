// Keeps the view in the browser's history, so that Back undoes a step and Forward redoes it.

/** Browsers refuse to change the address many times a second. */
const ADDRESS_DELAY_MS = 200;

export class Address {
  /** @param {(fragment: string) => void} onNavigation */
  constructor(onNavigation) {
    /** What the current entry holds, or is about to. */
    this.fragment = location.hash || "#";
    this.gesture = "";
    this.timer = 0;
    addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.fragment = location.hash || "#";
      this.gesture = "";
      onNavigation(this.fragment);
    });
  }

  /**
   * @param {string} fragment
   * @param {string} gesture see `Update`
   */
  record(fragment, gesture) {
    if (fragment === this.fragment) return;
    clearTimeout(this.timer);
    if (gesture && gesture === this.gesture) {
      this.fragment = fragment;
      this.timer = window.setTimeout(() => this.store("replaceState"), ADDRESS_DELAY_MS);
      return;
    }
    if (this.gesture) this.store("replaceState");
    this.fragment = fragment;
    this.gesture = gesture;
    this.store("pushState");
  }

  /** @param {"pushState" | "replaceState"} method */
  store(method) {
    try {
      history[method](null, "", this.fragment);
    } catch {
      // A sandboxed frame has no address of its own to change.
    }
  }
}
