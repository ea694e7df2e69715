// Building and finding elements. Strings only ever become text nodes.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byIdAs(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no ${id}`);
  return found;
}

/** @param {string} id */
export const byId = (id) => byIdAs(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} action
 */
export function button(className, label, action) {
  const made = element("button", className, label);
  made.addEventListener("click", action);
  return made;
}

/**
 * Sizes a canvas for the screen's density, and clears it. The context counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function blankCanvas(canvas, width, height) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  canvas.style.height = `${height}px`;
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** @param {string} name a custom property of page.css */
export const themeValue = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
