// Lets tests/e2e/support/browser.py drive Chromium or Firefox: `driver.js chrome|firefox EXECUTABLE`. Each
// line of input is [method, arguments], a method of Puppeteer's page such as "mouse.click"; each line of
// output is {value} or {error}.

import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

/** @type {Record<string, import("puppeteer-core").LaunchOptions>} both stay off the network */
const LAUNCH_OPTIONS = {
  chrome: {
    browser: "chrome",
    pipe: true,
    args: [
      "--no-sandbox",
      "--disable-gpu",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-quic",
      "--host-resolver-rules=MAP * ~NOTFOUND",
    ],
  },
  firefox: {
    browser: "firefox",
    extraPrefsFirefox: {
      "network.dns.disabled": true,
      "network.captive-portal-service.enabled": false,
      "network.connectivity-service.enabled": false,
      "network.trr.mode": 5,
      "dom.push.connection.enabled": false,
      "extensions.systemAddon.update.enabled": false,
      "media.gmp-manager.updateEnabled": false,
      // Spare processes and cached pages only cost CPU time here.
      "dom.ipc.processPrelaunch.enabled": false,
      "browser.newtab.preload": false,
      "browser.sessionhistory.max_total_viewers": 0,
    },
  },
};

const [name, executablePath] = process.argv.slice(2);
const defaultViewport = { width: 1280, height: 800 };
const browser = await puppeteer.launch({ ...LAUNCH_OPTIONS[name], executablePath, defaultViewport });
const page = await browser.newPage();

/** @type {string[]} what a page should never do */
const mishaps = [];
page.on("pageerror", (error) => mishaps.push(error instanceof Error ? `${error.stack}` : `${error}`));
page.on("console", (message) => message.type() === "error" && mishaps.push(message.text()));
page.on(
  "request",
  (request) => /^(file|about|data):/.test(request.url()) || mishaps.push(`request for ${request.url()}`),
);
page.on("dialog", (dialog) => mishaps.push(`dialog ${dialog.message()}`) && dialog.dismiss());

for await (const line of createInterface({ input: process.stdin })) {
  const [path, parameters] = JSON.parse(line);
  const [method, device] = path.split(".").reverse();
  const target = device ? Reflect.get(page, device) : page;
  try {
    const value = await target[method](...parameters);
    if (mishaps.length) throw new Error(mishaps.splice(0).join("\n"));
    console.log(JSON.stringify({ value: method === "evaluate" ? value : null }));
  } catch (error) {
    console.log(JSON.stringify({ error: `${error}` }));
  }
}
await browser.close();
