"""export --format html and svg, and diff --format html."""

import csv
import json
import random
import re
import resource
import sqlite3
from collections import Counter
from contextlib import closing
from xml.etree import ElementTree

import pytest
from browser import BROWSERS, DESKTOP, Browser
from harness import Workspace
from synthetic import MS, Frame, Synthetic

HOSTILE = [
    "</script><script>alert(1)</script>",
    "<!--<script>",
    '"><img src=x onerror=alert(2)>',
    "a'b\\c;d&amp;]]>",
    "line\nbreak\x1b[31m",
    "__proto__",
    "名前\u2028\uffff",
]
PHONE = {"width": 390, "height": 800}
LOCK, SLEEP = 2, 3
UNSAMPLED_OUTCOME = 12
SVG = "{http://www.w3.org/2000/svg}"


SUMMING = """\
static inline unsigned mix(unsigned x)
{
    return x * 2654435761u ^ x >> 7; /* </script><img src=x onerror=alert(3)> */
}

__attribute__((noinline)) unsigned sum(unsigned x)
{
    for (int i = 0; i < 60000000; i++)
\tx = mix(x + i);
    return x;
}

int main(int argc, char **argv)
{
    return sum(argc) == 1;
}
"""


def shown(name):
    return name.replace("\n", "\\x0a").replace("\x1b", "\\x1b")


def service():
    """One second of CPU time: 600 ms of parsing, and then the rest."""
    profile = Synthetic()
    run = profile.run(command="server --port 80", labels={"build": "nightly"})
    main, worker = run.thread("app", pid=10), run.thread("worker", pid=10, tid=11)
    hashing = Frame("hash", file="/src/hash.h", line=7, inlined=True)
    run.add(["main", Frame("parse", file="/src/parse.c", line=40), hashing], 400, thread=main)
    run.add(["main", Frame("parse", file="/src/parse.c", line=52)], 200, thread=main)
    run.add(["main", "save", Frame("sys_write", module="[kernel]", kind="kernel")], 150, thread=main)
    run.add(["main", "save", "walk", "walk", hashing], 50, thread=main)
    run.add(["start_thread", Frame("JS:tick", module="[jit]", kind="jit")], 120, thread=worker)
    run.add("walk;walk", 80, thread=worker, unwind="truncated")
    run.add("start_thread;wait", weight=800 * MS, event="off-cpu", thread=worker, time_ns=0)
    run.diagnostic("truncated_stacks", "Record with a larger --stack-size.", samples=80)
    run.gap(700 * MS, 720 * MS, samples=3)
    return profile


def hostile():
    profile = Synthetic()
    run = profile.run(command=HOSTILE[0], host=HOSTILE[1], labels={HOSTILE[2]: HOSTILE[3]})
    run.diagnostic(HOSTILE[0], HOSTILE[2], subject=HOSTILE[1])
    for index, name in enumerate(HOSTILE):
        thread = run.thread(name, pid=index + 1, process=name)
        run.add([Frame(name, module=name, file=name, line=1)], 20 - index, thread=thread)
    run.add("not UTF-8", thread=thread)
    functions = profile.tables["_functions"]
    functions[-1] = (functions[-1][0], b"caf\xe9", *functions[-1][2:])
    return profile


def templates():
    """Ten seconds of C++, with a burst of `flush` from 0.2 to 0.3 of each."""
    profile = Synthetic()
    run = profile.run(command="./a-server-with-a-rather-long-name", duration_ns=10_000 * MS)
    arguments = "<__gnu_cxx::__normal_iterator<char const*, std::string>, std::regex_traits<char>, true>"
    executor = f"std::__detail::_Executor{arguments}::_M_handle_subexpr_begin"
    main = Frame("main", file="/src/main.cpp", line=12)
    for second in range(10):
        run.add(
            [main, Frame(executor, file="/src/regex.h", line=77), "Less::operator()"],
            20,
            weight=10 * MS,
            time_ns=second * 1000 * MS,
        )
        run.add([main, "flush"], 100, weight=5 * MS, time_ns=(second * 1000 + 200) * MS)
        run.add([main, "operator new"], 30, weight=10 * MS, time_ns=(second * 1000 + 500) * MS)
    return profile


def noisy_runs(seed, runs, factors):
    """Runs whose speed differs, as on a shared machine. `factors` are the real changes."""
    profile, noise = Synthetic(), random.Random(seed)
    for _ in range(runs):
        speed = noise.uniform(0.85, 1.15)
        run = profile.run(duration_ns=round(2000 * speed) * MS)
        for index in range(12):
            count = (8 + 15 * index) * speed * factors.get(index, 1) * noise.uniform(0.95, 1.05)
            run.add(f"main;work;f{index}", round(count))
    return profile


def varying_recursion(path, samples, depth):
    """Each sample has its own random stack of a, b and c. Returns the stacks, root first, as text."""
    profile = Synthetic()
    profile.run().add("c;b;a", samples)
    profile.write(path)
    letters, noise = bytes(b"abc"[byte % 3] for byte in range(256)), random.Random(1)
    stacks = [noise.randbytes(depth).translate(letters) for _ in range(samples)]
    # Synthetic would take minutes over this many frames. Its ids for a, b and c are 1, 2 and 3.
    codes = bytes.maketrans(b"abc", b"246")
    blobs = (stack[::-1].translate(codes) for stack in stacks)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM _stacks")
        connection.executemany(
            "INSERT INTO _stacks (leaf_frame_id, frame_count, width, frames) VALUES (?, ?, 1, ?)",
            ((int(blob[:1]) // 2, depth, blob) for blob in blobs),
        )
        connection.execute("UPDATE _samples SET stack_id = sample_id")
    return [stack.decode() for stack in stacks]


def export(space, profile, output, *options):
    profile.write(space / "prof.sqlite")
    space.analyze("export", "prof.sqlite", "-o", output, *options)
    return space / output


@pytest.fixture(scope="module", params=BROWSERS)
def browser(request):
    with Browser(request.param) as started:
        yield started


@pytest.fixture(scope="module")
def service_file(tmp_path_factory):
    return export(Workspace(tmp_path_factory.mktemp("page")), service(), "service.html")


@pytest.fixture
def page(browser, service_file):
    browser.open(service_file)
    return browser


@pytest.fixture(scope="module")
def templates_file(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("page"))
    return export(space, templates(), "templates.html", "--process", "app")


@pytest.fixture(scope="module")
def summing(tmp_path_factory):
    """A workspace with a real recording, whose source has been moved away."""
    space = Workspace(tmp_path_factory.mktemp("code"))
    (space / "sum.c").write_text(SUMMING)
    space.build("gcc -O2 -g sum.c -o sum && mkdir moved && mv sum.c moved")
    space.profile("--", "./sum")
    space.analyze("export", "prof.sqlite", "-o", "sum.html", "--source", f"--source-map={space.path}=moved")
    return space


def milliseconds(cell):
    return float(cell.split()[0].replace(",", "")) if cell else 0


def names(rows):
    return [row[2] for row in rows]


@pytest.mark.plain_build
class TestPage:
    def test_totals_are_those_of_the_database(self, page, service_file):
        expected = (
            Workspace(service_file.parent)
            .open()
            .rows("SELECT function, self / 1e6, total / 1e6 FROM function_totals WHERE event = 'cpu'")
        )
        found = [
            (row[2], *(float(cell.split()[0].replace(",", "")) for cell in row[:2])) for row in page.rows()
        ]
        assert sorted(found) == sorted(expected)
        assert page.text("#total") == "1,000 ms in 1,000 samples"
        page.screenshot("light")

    def test_hover_gives_cost_kind_and_lines(self, page):
        assert page.hover_box(2, 0.3) == [
            *("parse", "app · 600 samples", "Total", "600 ms (60.0%)", "Self", "200 ms (20.0%)"),
            *("66.7%", "/src/parse.c:40", "33.3%", "/src/parse.c:52"),
        ]
        page.screenshot("hover")
        assert page.hover_box(3, 0.2)[:2] == ["hash", "app · inlined · 400 samples"]
        assert page.hover_box(3, 0.7)[:2] == ["sys_write", "[kernel] · kernel · 150 samples"]
        assert page.hover_box(2, 0.9)[:2] == ["JS:tick", "[jit] · JIT · 120 samples"]
        assert page.hover_box(1, 0.96)[:2] == ["[truncated]", "callers missing · 80 samples"]
        assert page.hover_box(3, 0.5) == []

    def test_kinds_differ_in_colour_in_both_themes(self, page):
        for _ in ("light", "dark"):
            user, inlined, kernel, jit = (page.colour(*at) for at in [(2, 0.3), (3, 0.2), (3, 0.7), (2, 0.9)])
            assert [colour.index(max(colour)) for colour in (user, kernel, jit)] == [0, 2, 1]
            assert abs(sum(inlined) - sum(user)) > 60
            page.press("d")
        light = sum(page.colour(2, 0.3))
        if page.name == "chrome":
            page.do("emulateMediaFeatures", [{"name": "prefers-color-scheme", "value": "dark"}])
            page.wait_for("document.documentElement.dataset.theme === 'dark'")
            page.do("emulateMediaFeatures", [{"name": "prefers-color-scheme", "value": "light"}])
            page.wait_for("document.documentElement.dataset.theme === 'light'")
        page.press("d")
        assert sum(page.colour(2, 0.3)) < light - 150
        page.screenshot("dark")

    def test_click_zooms_and_lists_callers_and_callees(self, page):
        page.click_box(2, 0.7)
        assert [page.hover_box(3, across)[0] for across in (0.05, 0.7, 0.8)] == [
            "sys_write",
            "sys_write",
            "walk",
        ]
        assert page.rows("#callers") == [["200 ms 20.0%", "main", ""]]
        assert page.rows("#callees") == [["150 ms 15.0%", "sys_write", ""], ["50.0 ms 5.0%", "walk", ""]]
        page.click("#callees tr", "walk")
        assert [row[1] for row in page.rows("#callers")] == ["walk", "[truncated]", "save"]
        page.screenshot("zoomed")
        page.click_box(0, 0.5)
        assert page.hover_box(2, 0.05)[0] == "parse"

    def test_search_counts_a_sample_once(self, page):
        before = page.colour(3, 0.2)
        for text, matched in [
            ("walk", "130 ms (13.0%) matched"),
            ("[trunc", "80.0 ms (8.0%) matched"),
            ("Hash", "no match"),
            ("^(parse|hash)$", "650 ms (65.0%) matched"),
        ]:
            page.fill("#search", text)
            assert page.text("#matched") == matched
        assert names(page.rows()) == ["hash", "parse"]
        assert page.colour(3, 0.2) != before
        page.screenshot("search")

    def test_inverted_view_starts_from_the_leaves(self, page):
        page.click("#invert")
        assert page.hover_box(1, 0.1)[:4] == [
            "hash",
            "app · inlined · 450 samples",
            "Total",
            "450 ms (45.0%)",
        ]
        assert [page.hover_box(2, across)[0] for across in (0.1, 0.42)] == ["parse", "walk"]

    def test_pickers_and_timeline_filter_everything(self, page):
        page.drag_timeline(0.5, 0.9)
        assert page.text("#total") == "400 ms in 400 samples"
        assert page.rows()[0][:3] == ["150 ms 37.5%", "150 ms 37.5%", "sys_write"]
        assert page.hover_box(2, 0.1)[0] == "save"
        page.screenshot("span")
        page.choose("#threads", "worker 11 – 20.0%")
        assert names(page.rows()) == ["JS:tick", "start_thread"]
        page.choose("#event", "off-cpu")
        assert page.text("#total") == "300 ms in 1 sample"
        page.fill("#from", "0.85")
        page.press("Enter")
        assert page.is_visible("#nothing")
        page.click("#reset")
        assert page.text("#total") == "800 ms in 1 sample"

    def test_a_drag_selects_only_when_it_ends(self, page):
        whole = page.text("#total")
        page.do("mouse.move", *page.point("#timeline", 0.5, 10))
        page.do("mouse.down")
        page.do("mouse.move", *page.point("#timeline", 0.9, 10))
        assert (page.get("#to", "value"), page.text("#total")) == ("0.9", whole)
        page.do("mouse.up")
        assert page.text("#total") == "400 ms in 400 samples"

    def test_table_sorts(self, page):
        assert names(page.rows())[:3] == ["hash", "parse", "sys_write"]
        page.click("th", "Total")
        assert names(page.rows())[:3] == ["main", "parse", "hash"]
        page.click("th", "Function")
        page.click("th", "Function")
        assert names(page.rows()) == sorted(names(page.rows()), reverse=True)

    def test_keyboard_alone(self, page):
        page.press("ArrowDown", "ArrowDown", "ArrowRight")
        assert page.tooltip()[0] == "save"
        page.press("Enter", "ArrowDown", "ArrowRight")
        assert (page.tooltip()[0], page.text("#chosen-name")) == ("walk", "save")
        page.press("Backspace")
        assert page.text("#chosen-name") == "main"
        page.press("/", "t", "i", "c", "k")
        assert page.text("#matched") == "120 ms (12.0%) matched"
        page.press("Escape", "Shift+Tab", "Shift+Tab", "ArrowRight", "Shift+ArrowRight", "ArrowRight")
        assert (page.get("#from", "value"), page.text("#total")) == ("0.02", "120 ms in 120 samples")
        page.do("focus", "#function-rows")
        page.press("ArrowDown", "Enter")
        assert page.text("#chosen-name") == "hash"

    def test_a_link_shows_the_same_view(self, page, service_file):
        page.press("i")
        page.drag_timeline(0.2, 0.8)
        page.click_box(1, 0.1)
        page.fill("#search", "a&b|parse")
        seen = (page.text("#total"), page.text("#matched"), page.hover_box(2, 0.9))
        page.wait_for("location.hash.includes('parse')")
        page.open(service_file, page.run("location.hash"))
        assert (page.text("#total"), page.text("#matched"), page.hover_box(2, 0.9)) == seen
        page.open(service_file, "#event=x&threads=x&from=x&zoom=x.&function=99")
        assert page.text("#total") == "1,000 ms in 1,000 samples"

    def test_a_typed_span_stays_as_typed(self, browser, templates_file):
        def fields():
            return browser.get("#from", "value"), browser.get("#to", "value"), browser.text("#total")

        browser.open(templates_file, "#from=1&to=2")
        browser.fill("#from", "3")
        browser.press("Tab")
        assert (*fields()[:2], browser.get("#to", "ariaInvalid")) == ("3", "2", "true")
        browser.press("4", "Tab")
        assert fields() == ("3", "4", "1,000 ms in 150 samples")
        browser.click("#reset")
        browser.fill("#from", "8")
        browser.press("Tab")
        assert fields() == ("8", "", "2,000 ms in 300 samples")

    def test_back_undoes_a_step(self, page, service_file):
        page.click_box(2, 0.7)
        page.press("/", *"walk", "Tab")
        page.click("th", "Total")
        page.press("t")
        page.go(-1)
        assert page.is_visible("#tables")
        page.go(-2)
        assert (page.get("#search", "value"), page.text("#chosen-name")) == ("", "save")
        page.go(-1)
        assert (page.is_visible("#panel"), page.hover_box(2, 0.1)[0]) == (False, "parse")
        page.go(4)
        assert (page.get("#search", "value"), page.is_visible("#tables")) == ("walk", False)
        page.open(service_file, page.run("location.hash").replace("search=walk", ""))
        assert not page.is_visible("#tables")
        assert names(page.rows())[:3] == ["main", "parse", "hash"]

    def test_a_name_is_found_as_it_is_written(self, browser, templates_file):
        browser.open(templates_file)
        displayed = next(name for name in names(browser.rows()) if "…" in name)
        for text, share in [
            *[("operator()", 20), ("::operator()$", 20), ("operator", 50), ("flush ", 50), ("flush|new", 80)],
            *[(displayed, 20), (displayed.replace("…", "..."), 20), ("std::__detail::_Exec…", 20)],
        ]:
            browser.fill("#search", text)
            assert f"({share}.0%) matched" in browser.text("#matched"), text
        for absent in ("operator[]", "operator*", "[truncated]"):
            browser.fill("#search", absent)
            assert browser.text("#matched") == "no match"

    def test_enter_goes_to_the_matches_and_focus_is_never_lost(self, page):
        page.press("/", *"walk|hash", "Enter")
        assert (page.tooltip()[:2], page.focused()) == (["hash", "app · inlined · 400 samples"], "flame")
        page.press("n")
        assert (page.tooltip()[0], page.text("#chosen-name")) == ("walk", "walk")
        page.do("focus", "#close-panel")
        page.press("Enter")
        assert (page.is_visible("#panel"), page.focused()) == (False, "flame")
        page.do("focus", "#function-rows")
        page.press("ArrowDown", "Enter")
        page.do("focus", "#close-panel")
        page.press("Enter", "ArrowDown", "Enter")
        assert page.text("#chosen-name") == "walk"

    @pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
    def test_callers_show_their_own_name_and_the_calling_line(self, browser, templates_file, viewport):
        browser.open(templates_file, viewport=viewport)
        browser.click("#function-rows tr", "Less")
        assert browser.rows("#callers")[0][1:] == [
            "std::__detail::_Executor<…>::_M_handle_subexpr_begin",
            "regex.h:77",
        ]
        assert browser.is_whole("#callers .own") and browser.is_whole("#callers .place")
        assert browser.text("#callees").strip() == "No sample fell in a function that it calls."
        browser.screenshot(f"callers-{viewport['width']}")

    def test_a_phone_shows_names_title_and_filters(self, browser, templates_file):
        browser.open(templates_file, viewport=PHONE)
        assert "--process app" in browser.text("#subtitle")
        assert all(map(browser.is_whole, ["#title", "#subtitle", "#function-rows .own", "#search", "body"]))
        browser.do("touchscreen.tap", *browser.box_point(2, 0.2))
        browser.wait_for("!document.getElementById('tooltip').hidden")
        assert (browser.tooltip()[0], browser.tooltip()[-1]) == ("flush", "/src/main.cpp:12")

    def test_a_waiting_program_opens_on_wall_time(self, browser, space, service_file):
        profile = Synthetic()
        run = profile.run(duration_ns=2000 * MS)
        run.add("main;compute", 4)
        browser.open(export(space, profile, "cpu.html"))
        assert "CPU time of 2,000 ms" in browser.text("#hint") and "--off-cpu" in browser.text("#hint")
        run.add("main;sleep", weight=1990 * MS, event="off-cpu")
        run.add("main;sleep", weight=6 * MS, event="runnable", time_ns=1994 * MS)
        browser.open(export(space, profile, "waiting.html"), "#to=1&from=0")
        assert (browser.get("#event", "value"), browser.text("#total")) == ("wall", "1,000 ms in 5 samples")
        assert browser.text("#hint") == "4.00 ms on a CPU, 996 ms waiting"
        assert browser.hover_box(1, 0.5)[4:6] == ["Waiting", "99.6% of that"]

        browser.open(service_file)
        assert "waited for 800 ms" in browser.text("#hint")
        browser.click("#hint button")
        assert browser.text("#total") == "1,800 ms in 1,001 samples"
        browser.open(export(space, service(), "wall.html", "--event", "wall"), "#from=0.5&to=0.9")
        assert browser.text("#total") == "700 ms in 401 samples"

    def test_wall_time_leads_to_the_thread_and_the_moment_that_were_busy(self, browser, space):
        profile = Synthetic()
        run = profile.run(duration_ns=2000 * MS)
        idle, busy = run.thread("idle"), run.thread("busy", tid=101)
        run.add("sleep", weight=2000 * MS, event="off-cpu", thread=idle, time_ns=0)
        run.add("serve", 10, thread=busy, time_ns=0)
        run.add("poll", weight=1980 * MS, event="off-cpu", thread=busy, time_ns=10 * MS)
        browser.open(export(space, profile, "server.html"), "#chart=1&heat-map=1")
        browser.settle()
        assert names(browser.rows()) == ["poll", "serve"]
        browser.do("mouse.move", *browser.point("#heat-canvas", 0.25, 1))
        assert browser.tooltip() == ["0 to 0.02 s · 10.0 ms on a CPU"]

    def test_hiding_is_that_of_the_command_line(self, page, service_file):
        def reported(*options):
            top = Workspace(service_file.parent).analyze("top", "prof.sqlite", "--format=csv", *options)
            rows = csv.DictReader(top.stdout.splitlines())
            return {row["function"]: (int(row["self"]) / MS, int(row["total"]) / MS) for row in rows}

        def listed():
            return {row[2]: tuple(map(milliseconds, row[:2])) for row in page.rows()}

        page.click("#function-rows tr", "walk")
        page.click("#hide-function")
        assert listed() == reported("--hide", "^walk$")
        page.hover_box(3, 0.7)
        page.press("H")
        both = reported("--hide", "^walk$", "--hide-module", "[kernel]")
        assert listed() == both and "[hidden]" in both
        assert page.hover_box(2, 0.7)[4:6] == ["Self", "150 ms (15.0%)"]
        page.screenshot("hidden")
        page.open(service_file, page.run("location.hash"))
        assert listed() == both
        page.click(".chip", "walk")
        assert listed() == reported("--hide-module", "[kernel]")
        page.go(-1)
        assert listed() == both

    def test_the_chart_has_one_thread_in_time_order(self, page):
        page.press("c")
        assert page.get("#threads", "selectedOptions[0].text") == "app 10 – 80.0%"
        assert page.hover_box(2, 0.1)[:4] == ["parse", "app · 600 samples", "When", "0 to 0.6 s"]
        assert [page.hover_box(3, across)[:1] for across in (0.3, 0.5, 0.7, 0.78, 0.9)] == [
            *(["hash"], [], ["sys_write"], ["walk"], []),
        ]
        page.screenshot("chart")
        page.click_box(2, 0.7)
        assert (page.get("#from", "value"), page.get("#to", "value")) == ("0.6", "0.8")
        assert page.hover_box(3, 0.8)[3] == "0.75 to 0.8 s"
        page.click_box(0, 0.5)
        page.choose("#event", "wall")
        page.choose("#threads", "worker 11 – 55.6%")
        assert [page.hover_box(2, across)[0] for across in (0.4, 0.85, 0.95)] == ["wait", "JS:tick", "walk"]

    def test_the_heat_map_shows_what_recurs_and_picks_a_span(self, browser, templates_file):
        def cell(second, fraction):
            x, y = browser.point("#heat-canvas", 0, fraction * 150 + 1)
            return x + 44 + round((second + 0.5) * 120.4), y

        browser.open(templates_file)
        browser.press("m")
        browser.settle()
        for at, words in [((3, 0.24), "3.24 to 3.26 s · 100 ms"), ((7, 0.4), "7.4 to 7.42 s · 0")]:
            browser.do("mouse.move", *cell(*at))
            assert browser.tooltip() == [words]
        browser.drag(cell(6, 0.28), cell(6, 0.2))
        assert (browser.get("#from", "value"), browser.get("#to", "value")) == ("6.2", "6.3")
        assert names(browser.rows()) == ["flush", "main"]
        browser.screenshot("heat-map")
        browser.press("ArrowRight", "Shift+ArrowUp")
        assert (browser.get("#from", "value"), browser.text("#total")) == ("7.2", "400 ms in 80 samples")

    @pytest.mark.parametrize(
        ("runs", "factors", "options"),
        [
            ((4, 3), {}, []),
            ((1, 1), {3: 3, 9: 0.3}, []),
            ((5, 5), {3: 3, 9: 0.3}, ["--per=second"]),
            ((1, 6), {7: 9}, ["--sort=total"]),
        ],
    )
    def test_a_comparison_marks_what_diff_marks(self, browser, space, runs, factors, options):
        def is_coloured(*box):
            red, _, blue = browser.colour(*box)
            return abs(red - blue) > 15

        noisy_runs(1, runs[0], {}).write(space / "before.sqlite")
        noisy_runs(3, runs[1], factors).write(space / "after.sqlite")
        arguments = ["diff", "before.sqlite", "after.sqlite", *options]
        functions = json.loads(space.analyze(*arguments, "--format=json").stdout)["functions"]
        marked = {row["function"] for row in functions if row["significant"]}
        assert marked >= {f"f{index}" for index in factors} and bool(marked) == bool(factors)
        space.analyze(*arguments, "-o", "diff.html")
        browser.open(space / "diff.html")
        column = int("--sort=total" in options)
        coloured = f"""[...document.querySelectorAll("#function-rows tr")].filter(
            (row) => row.cells[{column}].matches(".grown, .shrunk")).map((row) => row.cells[4].textContent)"""
        assert set(browser.run(coloured)) == marked
        for across in (0.05, 0.3, 0.6):
            name, _, _, _, _, interval, *_ = browser.hover_box(3, across)
            row = next(row for row in functions if row["function"] == name)
            margin = (row["change_high"] - row["change_low"]) / 2 / MS
            assert float(re.search(r"± ([\d.]+) ms", interval)[1]) == pytest.approx(margin, rel=0.006)
            assert is_coloured(3, across) == (name in marked)
        assert marked or not is_coloured(2, 0.5)

    def test_source_and_instructions_cost_what_annotate_says(self, browser, summing):
        def annotated(key, *options):
            report = summing.analyze("annotate", "prof.sqlite", "^sum$", "--format=csv", *options)
            rows = [row for row in csv.DictReader(report.stdout.splitlines()) if int(row["total"] or 0)]
            return {row[key]: pytest.approx(int(row["total"]) / MS, rel=0.006) for row in rows}

        def listed():
            return [row for row in browser.rows(".listing")[1:] if row[2]]

        browser.open(summing / "sum.html", "#search=^sum$&tab=source")
        browser.press("n")
        assert [row[3] for row in listed()][:6] == SUMMING.splitlines()[5:11]
        assert {row[2]: milliseconds(row[1]) for row in listed() if row[1]} == annotated("line")
        browser.click("#tab-assembly")
        costs = {"0x" + row[2].removeprefix("→ "): milliseconds(row[1]) for row in listed() if row[1]}
        assert costs == annotated("address", "--asm")
        assert listed()[-1][3].startswith("ret") and "sum.c:9  x = mix(x + i);" in browser.text("#panel-tab")
        browser.screenshot("assembly")
        browser.fill("#search", "^mix$")
        browser.press("Enter")
        assert "In sum" in browser.text("#panel-tab") and "onerror=alert(3)" in browser.text("#panel-tab")
        assert browser.run("document.images.length") == 0

    def test_a_wait_shows_its_waker(self, browser, space):
        profile = Synthetic()
        run = profile.run()
        holder = run.thread(HOSTILE[2], tid=101)
        unlock = Frame("pthread_mutex_unlock", module="libc.so.6")
        release = profile.stack(["main", Frame("commit", file="/src/db.c", line=31), unlock])
        for time, weight, *ending in [
            (0, 300, None, None, LOCK, 1, holder, release),
            # It lasts 100 ms, and stands for three.
            (300, 300, 100 * MS, None, LOCK, 1, holder, release),
            (400, 200, None, None, SLEEP, None, None, None),
        ]:
            sample = run.add("main;serve", weight=weight * MS, event="off-cpu", time_ns=time * MS)
            profile.tables["_waits"].append((sample, *ending))
        browser.open(export(space, profile, "waits.html"))
        woken = f"lock: woken by {HOSTILE[2]} in commit (db.c:31)"
        assert browser.hover_box(2, 0.5)[-4:] == [
            "75.0%",
            woken,
            "25.0%",
            "sleep: no waker was recorded",
        ]
        browser.click_box(2, 0.5)
        browser.click("#tab-wakers")
        browser.click("#panel summary")
        assert browser.text("#panel details").splitlines() == [
            *(f"{woken} · 2 waits", "pthread_mutex_unlock", "commit (db.c:31)", "main")
        ]
        browser.screenshot("wakers")
        browser.fill("#to", "0.35")
        browser.press("Enter")
        assert [row[0] for row in browser.rows("#panel-tab")] == ["450 ms 100.0%"]

    def test_trust_summary(self, page):
        assert page.text("#trust") == "92.0% whole stacks · 1 warning"
        page.click("#trust")
        assert page.rows(".quality")[1] == ["cpu", "1,000", "92.0%", "0.0%", "0.0%"]
        assert all(text in page.text("#runs") for text in ("larger --stack-size", "nightly", "80 samples"))
        page.screenshot("trust")

    def test_names_stay_text(self, browser, space):
        browser.open(export(space, hostile(), "hostile.html", "--command-lines"))
        assert names(browser.rows()) == [*map(shown, HOSTILE), "caf\\xe9"]
        assert browser.text("#title") == HOSTILE[0]
        assert browser.hover_box(1, 0.05)[0] == HOSTILE[0]
        browser.click_box(1, 0.35)
        browser.click("#trust")
        assert all(name in browser.text("#runs") for name in HOSTILE[:4])
        assert browser.run("[document.scripts.length, document.images.length]") == [6, 0]

    def test_deep_stacks_scroll(self, browser, space):
        profile = Synthetic()
        profile.run().add([f"level_{depth}" for depth in range(1, 301)])
        browser.open(export(space, profile, "deep.html"))
        browser.run("document.getElementById('flame').scrollTop = 200 * 19")
        browser.settle()
        assert browser.hover_box(5, 0.5)[0] == "level_205"
        assert browser.colour(5, 0.5) != [0, 0, 0]
        browser.press(*["ArrowDown"] * 25)
        assert browser.tooltip()[0] == "level_230"

    def test_a_varying_recursion(self, browser, space):
        stacks = varying_recursion(space / "prof.sqlite", 500, 300)
        space.analyze("export", "prof.sqlite", "-o", "recursion.html")
        browser.open(space / "recursion.html")
        own = {row[2]: float(row[0].split()[0]) for row in browser.rows()}
        assert own == {name: sum(stack.endswith(name) for stack in stacks) for name in "abc"}
        path = ""
        for row in (1, 2, 3):
            name, tags = browser.hover_box(row, 0.001)[:2]
            path += name
            assert tags == f"app · {sum(stack.startswith(path) for stack in stacks)} samples"

    def test_no_samples(self, browser, space):
        profile = Synthetic()
        profile.run()
        browser.open(export(space, profile, "empty.html"))
        browser.press("ArrowDown", "Enter", "i")
        assert browser.is_visible("#nothing")

    def test_a_hundred_thousand_stacks(self, browser, space):
        profile = Synthetic()
        run = profile.run(duration_ns=100_000 * MS)
        numbers = random.Random(1).sample(range(10**6), 100_000)
        steps = {digit: Frame(f"step_{digit}") for digit in "0123456789"}
        for number in numbers:
            run.add([steps[digit] for digit in f"{number:06}"])
        large = export(space, profile, "large.html")
        assert large.stat().st_size < 1_500_000

        browser.open(large)
        assert browser.text("#total") == "100 s in 100,000 samples"
        browser.fill("#search", "step_7")
        assert f"({sum('7' in str(number) for number in numbers) / 1000:.1f}%)" in browser.text("#matched")
        browser.click_box(2, 0.005)
        browser.drag_timeline(0.25, 0.5)
        assert browser.text("#total") == "25.0 s in 25,000 samples"
        browser.screenshot("large")

    def test_comparison(self, browser, space):
        for name, costs in {
            "before": {"main;steady": 400, "main;slower": 200, "main;removed": 100},
            "after": {"main;added": 50, "main;slower": 500, "main;steady": 405},
        }.items():
            profile = Synthetic()
            for run in [profile.run() for _ in range(2 if name == "after" else 1)]:
                for stack, count in costs.items():
                    run.add(stack, count)
            profile.write(space / f"{name}.sqlite")
        page = space.analyze("diff", "before.sqlite", "after.sqlite", "--format", "html").stdout
        (space / "diff.html").write_text(page)
        browser.open(space / "diff.html")
        assert browser.text("#total").startswith("700 ms → 955 ms (+36.4%)")
        assert browser.rows()[0][:5] == ["+300 ms +150.0%", "+300 ms +150.0%", "200 ms", "500 ms", "slower"]
        assert [row[4] for row in browser.rows()][:3] == ["slower", "removed", "added"]
        places = (0.2, 0.7, 0.94, 0.99)
        assert [browser.hover_box(2, x)[0] for x in places] == ["steady", "slower", "removed", "added"]
        steady, slower, removed, added = (
            red - blue for red, _, blue in (browser.colour(2, x) for x in places)
        )
        assert abs(steady) < 15 and min(slower, added, -removed) > 60
        assert "not told from noise" in " ".join(browser.hover_box(2, 0.2))
        browser.screenshot("comparison")

        space.analyze("diff", "before.sqlite", "after.sqlite", "--per", "second", "-o", "rate.html")
        browser.open(space / "rate.html", "#from=0.5&to=0.9")
        assert browser.text("#total") == "1,000 ms/s → 1,000 ms/s (0.0%) in 1,000 samples"

    def test_long_names_lose_their_template_arguments(self, browser, space):
        profile, arguments = Synthetic(), "<std::vector<int>, " + "long, " * 40 + "char>"
        long_names = [
            f"ns::Map{arguments}::find",
            f"ns::Map{arguments}::operator<",
            f"operator<< {arguments}",
        ]
        run = profile.run()
        for index, name in enumerate(long_names):
            run.add([name], 3 - index)
        browser.open(export(space, profile, "long.html"))
        assert names(browser.rows()) == ["ns::Map<…>::find", "ns::Map<…>::operator<", "operator<< <…>"]
        assert browser.hover_box(1, 0.1)[0] == long_names[0]
        labels = [
            text.text for text in ElementTree.parse(export(space, profile, "long.svg")).iter(f"{SVG}text")
        ]
        assert labels[-3:] == names(browser.rows())


def test_a_filtered_page_holds_only_what_it_shows(space):
    text = export(space, service(), "out", "--format", "html", "--thread", "worker").read_text()
    assert "JS:tick" in text
    assert "sys_write" not in text and "parse.c" not in text


def test_only_source_puts_code_in_the_page(summing):
    assert "x = mix(x + i)" in (summing / "sum.html").read_text()
    plain = summing.analyze("export", "prof.sqlite", "--format=html").stdout
    assert "mix(x" not in plain and '"instructions"' not in plain
    unmapped = summing.analyze("export", "prof.sqlite", "--format=html", "--source")
    assert "mix(x" not in unmapped.stdout and "sum.c; --source-map" in unmapped.stderr
    refused = summing.analyze("export", "prof.sqlite", "--format=svg", "--source", status=2)
    assert "--source is for the format html" in refused.stderr


def test_the_costliest_functions_get_the_room_for_code(space):
    source = space / "big.c"
    source.write_text("".join(f"line {line} {'<' * 400}\n" for line in range(1, 8001)))
    profile = Synthetic()
    run = profile.run()
    for index in range(400):
        run.add([Frame(f"f{index}", file=str(source), line=20 * index + 20)], weight=(400 - index) * MS)
    profile.write(space / "prof.sqlite")
    result = space.analyze("export", "prof.sqlite", "--format=html", "--source")
    assert [f"line {line} " in result.stdout for line in (20, 8000)] == [True, False]
    assert "least costly functions" in result.stderr
    assert 7.5 * 2**20 < len(result.stdout.encode()) < 8.3 * 2**20


def test_names_cannot_end_the_page_s_script(space):
    text = export(space, hostile(), "hostile.html").read_text()
    assert (text.count("<script"), text.count("</script"), text.count("<!--")) == (6, 6, 0)


def svg_boxes(path):
    """(name, ms, rectangle) for each box."""
    groups = ElementTree.parse(path).iter(f"{SVG}g")
    titled = [(re.match(r"(.*) \(([\d,.]+) ms, ", group.findtext(f"{SVG}title")), group) for group in groups]
    return [
        (title[1], float(title[2].replace(",", "")), group.find(f"{SVG}rect").attrib)
        for title, group in titled
    ]


def test_svg_boxes_have_their_cost_and_place(space):
    boxes = svg_boxes(export(space, service(), "out.svg"))
    left, top, width = (float(boxes[0][2][field]) for field in ("x", "y", "width"))
    placed = {
        (name, ms, round((float(box["x"]) - left) / width, 2), (int(box["y"]) - top) / 17)
        for name, ms, box in boxes
    }
    assert placed == {
        *[("all", 1000, 0, 0), ("main", 800, 0, 1), ("parse", 600, 0, 2), ("hash", 400, 0, 3)],
        *[("save", 200, 0.6, 2), ("sys_write", 150, 0.6, 3), ("walk", 50, 0.75, 3), ("walk", 50, 0.75, 4)],
        *[("hash", 50, 0.75, 5), ("start_thread", 120, 0.8, 1), ("JS:tick", 120, 0.8, 2)],
        *[("[truncated]", 80, 0.92, 1), ("walk", 80, 0.92, 2), ("walk", 80, 0.92, 3)],
    }
    assert all(abs(float(box["width"]) - width * ms / 1000) < 1 for _, ms, box in boxes)


def test_unsampled_time_is_a_root_and_no_sample(space):
    profile = Synthetic()
    run = profile.run()
    run.add("main", 30)
    run.add("[unsampled: kernel]", weight=70 * MS)
    samples = profile.tables["_samples"]
    samples[-1] = (*samples[-1][:8], UNSAMPLED_OUTCOME, *samples[-1][9:])
    picture = export(space, profile, "out.svg")
    boxes = svg_boxes(picture)
    assert {(name, ms) for name, ms, _ in boxes} == {("all", 100), ("main", 30), ("[unsampled: kernel]", 70)}
    assert boxes[1][2]["y"] == boxes[2][2]["y"]
    assert "in 30 samples" in picture.read_text()


def test_svg_names_stay_text(space):
    boxes = svg_boxes(export(space, hostile(), "hostile.svg", "--command-lines"))
    expected = [shown(name).replace("\uffff", "\ufffd") for name in HOSTILE]
    assert [name for name, _, _ in boxes] == ["all", *expected, "caf\\xe9"]


@pytest.mark.plain_build
def test_a_deep_varying_recursion_fits_in_200_mb(space):
    """Its call tree has 22 million nodes, so nothing may hold that."""
    stacks = varying_recursion(space / "prof.sqlite", 15_000, 1_500)

    def analyze(*arguments):
        limit = (200_000_000, 200_000_000)
        return space.analyze(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, limit))

    paths, found = {"": ""}, {}
    for row in csv.DictReader(
        analyze("tree", "prof.sqlite", "--format=csv", "--min-percent=1").stdout.splitlines()
    ):
        paths[row["node"]] = paths[row["parent"]] + row["function"]
        found[paths[row["node"]]] = int(row["total_samples"])
    counts = Counter(stack[:depth] for stack in stacks for depth in range(1, 8))
    assert found == {path: count for path, count in counts.items() if count >= 150}

    assert '"sampleCount":15000,' in analyze("export", "prof.sqlite", "--format=html").stdout
    assert analyze("export", "prof.sqlite", "--format=folded").stdout.splitlines() == sorted(
        f"{';'.join(stack)} {MS}" for stack in stacks
    )
