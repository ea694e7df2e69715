"""The flame graph page in a headless browser, as a reader meets it: by pointer, keys and visible text."""

import json
import os
import shutil
import subprocess

from harness import ROOT, cannot_run, need

NODE_TOOLS = ROOT / "tests" / "node"
ROW_HEIGHT = 19
BROWSERS = {"chrome": "chromium", "firefox": "firefox-esr"}
DESKTOP = {"width": 1280, "height": 800}


class Browser:
    def __init__(self, name="chrome"):
        need("node", BROWSERS[name])
        if not (NODE_TOOLS / "node_modules" / "puppeteer-core").exists():
            cannot_run("needs `npm ci` in tests/node")
        self.name, self.viewport, self.visits = name, DESKTOP, 0
        command = ["node", NODE_TOOLS / "page" / "driver.js", name, shutil.which(BROWSERS[name])]
        self.driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.communicate(timeout=60)

    def do(self, method, *arguments):
        """Calls a method of Puppeteer's page. A script error or a request by the page fails it."""
        print(json.dumps([method, arguments]), file=self.driver.stdin, flush=True)
        reply = json.loads(self.driver.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply.get("value")

    def run(self, script):
        return self.do("evaluate", script)

    def open(self, path, fragment="", viewport=DESKTOP):
        if viewport != self.viewport:
            self.do("setViewport", viewport)
        self.viewport, self.visits = viewport, self.visits + 1
        # With another query, the same file loads anew.
        self.do("goto", f"{path.as_uri()}?{self.visits}{fragment}")
        self.wait_for("document.getElementById('loading').hidden")

    def wait_for(self, condition):
        self.run(
            f"""new Promise((done, fail) => {{
                const deadline = Date.now() + 60000;
                const check = () => {{
                    if ({condition}) done();
                    else if (Date.now() > deadline) fail(new Error(document.body.innerText));
                    else setTimeout(check, 10);
                }};
                check();
            }})"""
        )

    def settle(self):
        """Waits until the page has drawn what a scroll or a new size asks for."""
        self.run("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done())))")

    def get(self, selector, member):
        return self.run(f"document.querySelector({json.dumps(selector)}).{member}")

    def text(self, selector):
        return self.get(selector, "innerText")

    def is_visible(self, selector):
        return self.get(selector, "checkVisibility()")

    def is_whole(self, selector):
        """Whether all of the element's width can be seen."""
        return self.run(
            f"""((found) => found.checkVisibility({{ visibilityProperty: true }}) && found.clientWidth > 0 &&
                found.scrollWidth <= found.clientWidth && found.getBoundingClientRect().right <= innerWidth
            )(document.querySelector({json.dumps(selector)}))"""
        )

    def focused(self):
        """The id of the element that has the focus, or its text."""
        return self.run("document.activeElement.id || document.activeElement.textContent")

    def middle(self, selector, text=""):
        """Of the first element that matches and holds the text, once that is scrolled into sight."""
        return self.run(
            f"""((found) => {{
                found.scrollIntoView({{ block: "nearest" }});
                const box = found.getBoundingClientRect();
                return [box.x + box.width / 2, box.y + box.height / 2];
            }})([...document.querySelectorAll({json.dumps(selector)})].find(
                (element) => element.textContent.includes({json.dumps(text)})))"""
        )

    def click(self, selector, text=""):
        self.do("mouse.click", *self.middle(selector, text))

    def fill(self, selector, text):
        """As if it were pasted over what the field holds."""
        self.run(
            f"""((field) => {{
                field.focus();
                field.select();
                document.execCommand("insertText", false, {json.dumps(text)});
            }})(document.querySelector({json.dumps(selector)}))"""
        )

    def choose(self, selector, label):
        self.run(
            f"""((picker) => {{
                [...picker.options].find((option) => option.text === {json.dumps(label)}).selected = true;
                picker.dispatchEvent(new Event("change"));
            }})(document.querySelector({json.dumps(selector)}))"""
        )

    def go(self, steps):
        """Back or forward in the browser's history."""
        self.run(
            f"""new Promise((done) => {{
                addEventListener("popstate", () => done(), {{ once: true }});
                history.go({steps});
            }})"""
        )

    def rows(self, selector="#function-rows"):
        """The text of each cell, with a space between its parts."""
        return self.run(
            f"""[...document.querySelectorAll({json.dumps(selector + " tr")})].map((row) =>
                [...row.cells].map((cell) =>
                    [...cell.childNodes].map((part) => part.textContent).join(" ")))""",
        )

    def press(self, *keys):
        for key in keys:
            *held, key = key.split("+")
            for modifier in held:
                self.do("keyboard.down", modifier)
            self.do("keyboard.press", key)
            for modifier in held:
                self.do("keyboard.up", modifier)

    def point(self, selector, across, down):
        """The place that is a share `across` the element, and `down` pixels from its top."""
        box = self.get(selector, "getBoundingClientRect().toJSON()")
        return round(box["x"] + across * box["width"]), round(box["y"] + down)

    def box_point(self, depth, across):
        return self.point("#flame-canvas", across, (depth + 0.5) * ROW_HEIGHT)

    def hover_box(self, depth, across):
        """Returns the lines of the tooltip."""
        x, y = self.box_point(depth, across)
        # Firefox sends no event for a move to where the pointer already is.
        for down in (1, 0):
            self.do("mouse.move", x, y + down)
        return self.tooltip()

    def tooltip(self):
        shown = self.is_visible("#tooltip")
        return [line for line in self.text("#tooltip").splitlines() if line] if shown else []

    def click_box(self, depth, across):
        self.do("mouse.click", *self.box_point(depth, across))

    def colour(self, depth, across):
        """Red, green and blue, from just under the top of the box, where no text is."""
        return self.run(
            f"""((canvas) => [...canvas.getContext("2d").getImageData(canvas.width * {across},
                {depth * ROW_HEIGHT + 2}, 1, 1).data.slice(0, 3)]
            )(document.getElementById("flame-canvas"))""",
        )

    def drag(self, start, end):
        self.do("mouse.move", *start)
        self.do("mouse.down")
        self.do("mouse.move", *end, {"steps": 2})
        self.do("mouse.up")

    def drag_timeline(self, start, end):
        self.drag(self.point("#timeline", start, 10), self.point("#timeline", end, 10))

    def screenshot(self, name):
        """Saves one for people to look at, if SP_SCREENSHOTS names a directory."""
        if directory := os.environ.get("SP_SCREENSHOTS"):
            self.do("screenshot", {"path": f"{directory}/{name}-{self.name}.png"})
