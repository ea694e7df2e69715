"""The flame graph page in headless Chromium, as a reader meets it: by pointer, keys and visible text."""

import json
import os
import shutil
import subprocess

from harness import ROOT, cannot_run, need

NODE_TOOLS = ROOT / "tests" / "node"
ROW_HEIGHT = 19


class Browser:
    def __init__(self):
        need("node", "chromium")
        if not (NODE_TOOLS / "node_modules" / "playwright-core").exists():
            cannot_run("needs `npm ci` in tests/node")
        command = ["node", NODE_TOOLS / "page" / "driver.js", shutil.which("chromium")]
        self.driver = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.communicate(timeout=60)

    def do(self, method, *arguments):
        """Calls a method of Playwright's page. A script error or a request by the page fails it."""
        print(json.dumps([method, arguments]), file=self.driver.stdin, flush=True)
        reply = json.loads(self.driver.stdout.readline())
        assert "error" not in reply, reply["error"]
        return reply.get("value")

    def open(self, path, fragment=""):
        self.do("goto", "about:blank")
        self.do("goto", path.as_uri() + fragment)
        self.do("waitForSelector", "#loading", {"state": "hidden"})

    def text(self, selector):
        return self.do("evaluate", f"document.querySelector({json.dumps(selector)}).innerText")

    def rows(self, selector="#function-rows"):
        """The text of each cell, with a space between its parts."""
        return self.do(
            "evaluate",
            f"""[...document.querySelectorAll({json.dumps(selector + " tr")})].map((row) =>
                [...row.cells].map((cell) =>
                    [...cell.childNodes].map((part) => part.textContent).join(" ")))""",
        )

    def press(self, *keys):
        for key in keys:
            self.do("keyboard.press", key)

    def point(self, selector, across, down):
        """The place that is a share `across` the element, and `down` pixels from its top."""
        box = self.do("evaluate", f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")
        return box["x"] + across * box["width"], box["y"] + down

    def box_point(self, depth, across):
        return self.point("#flame-canvas", across, (depth + 0.5) * ROW_HEIGHT)

    def hover_box(self, depth, across):
        """Returns the lines of the tooltip."""
        self.do("mouse.move", *self.box_point(depth, across))
        return self.tooltip()

    def tooltip(self):
        shown = self.do("isVisible", "#tooltip")
        return [line for line in self.text("#tooltip").splitlines() if line] if shown else []

    def click_box(self, depth, across):
        self.do("mouse.click", *self.box_point(depth, across))

    def colour(self, depth, across):
        """Red, green and blue, from just under the top of the box, where no text is."""
        return self.do(
            "evaluate",
            f"""((canvas) => [...canvas.getContext("2d").getImageData(canvas.width * {across},
                {depth * ROW_HEIGHT + 2}, 1, 1).data.slice(0, 3)]
            )(document.getElementById("flame-canvas"))""",
        )

    def drag_timeline(self, start, end):
        self.do("mouse.move", *self.point("#timeline", start, 10))
        self.do("mouse.down")
        self.do("mouse.move", *self.point("#timeline", end, 10), {"steps": 2})
        self.do("mouse.up")

    def screenshot(self, name):
        """Saves one for people to look at, if SP_SCREENSHOTS names a directory."""
        if directory := os.environ.get("SP_SCREENSHOTS"):
            self.do("screenshot", {"path": f"{directory}/{name}.png"})
