// Lets tests/e2e/support/browser.py drive Chromium. Each line of input is [method, arguments], a method of
// Playwright's page such as "mouse.click"; each line of output is {value} or {error}.

import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--disable-quic",
];

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-gpu", "--no-first-run", ...OFFLINE],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, offline: true });

/** @type {string[]} what a page should never do */
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(`${error.stack}`));
page.on("console", (message) => message.type() === "error" && mishaps.push(message.text()));
page.on(
  "request",
  (request) => request.isNavigationRequest() || mishaps.push(`request for ${request.url()}`),
);
page.on("dialog", (dialog) => mishaps.push(`dialog ${dialog.message()}`) && dialog.dismiss());

for await (const line of createInterface({ input: process.stdin })) {
  const [path, parameters] = JSON.parse(line);
  const [method, device] = path.split(".").reverse();
  const target = device ? Reflect.get(page, device) : page;
  try {
    const value = await target[method](...parameters);
    if (mishaps.length) throw new Error(mishaps.splice(0).join("\n"));
    console.log(
      JSON.stringify({ value: ["goto", "screenshot", "waitForSelector"].includes(method) ? null : value }),
    );
  } catch (error) {
    console.log(JSON.stringify({ error: `${error}` }));
  }
}
await browser.close();
