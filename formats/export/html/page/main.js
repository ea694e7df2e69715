import { App } from "./app.js";
import { byId } from "./dom.js";
import { loadProfile } from "./profile.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const followSystemTheme = () =>
  (document.documentElement.dataset.theme = prefersDark.matches ? "dark" : "light");

try {
  followSystemTheme();
  const app = new App(await loadProfile());
  prefersDark.addEventListener("change", () => {
    followSystemTheme();
    app.recolour();
  });
  byId("loading").hidden = true;
} catch (error) {
  const cause = error instanceof Error ? error.message : error;
  byId("loading").textContent =
    `This profile cannot be shown: ${cause}. Export it again, or try a newer browser.`;
}
