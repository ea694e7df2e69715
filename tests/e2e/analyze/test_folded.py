"""Folded stacks as an input."""

import pytest

CLEAN = "main;parse 30\nmain;parse;operator new(unsigned long) 15\nmain;größe 5\nmain;parse 2\n"
STACKS = {"main;parse": 32, "main;parse;operator new(unsigned long)": 15, "main;größe": 5}
WEIGHTS = "SELECT folded, sum(weight) FROM samples JOIN stacks USING (stack_id) GROUP BY 1"


def analyzed(space, text):
    (space / "in.txt").write_bytes(text.encode())
    space.analyze("in.txt", "--force", "--strict")
    return space.open()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "# made on day 12\n\n" + CLEAN.replace("\n", ".0 \n\n").replace(";", " ; ") + "idle 0\n",
        CLEAN.replace(" 30", "\t30"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(space, text):
    database = analyzed(space, text)
    assert dict(database.rows(WEIGHTS)) == STACKS
    assert database.rows("SELECT backend, intact, event, unit FROM runs JOIN events USING (run_id)") == [
        ("folded", 1, "samples", "count")
    ]


def test_what_other_profilers_add_to_names(space):
    database = analyzed(space, "<module> (a b.py:9);work (a b.py:3);A.b_[j];C.d_[i];read_[k] 7\n 2\n")
    frames = "SELECT function, file, line, kind, address FROM stack_frames ORDER BY stack_id, depth DESC"
    assert database.rows(frames) == [
        ("<module>", "a b.py", 9, "user", None),
        ("work", "a b.py", 3, "user", None),
        ("A.b", None, None, "jit", None),
        ("C.d", None, None, "user", None),
        ("read", None, None, "kernel", None),
        ("[no stack]", None, None, "user", None),
    ]


def test_comments_name_the_events(space):
    text = "# event: cpu nanoseconds\na 2000000\n# event: heap bytes\na;b 64\n# event: cpu nanoseconds\nc 1\n"
    assert analyzed(space, text).rows("SELECT event, unit, weight FROM events") == [
        ("cpu", "nanoseconds", 2000001),
        ("heap", "bytes", 64),
    ]


def test_a_large_pipe_comes_out_as_it_went_in_and_so_does_its_bundle(space):
    lines = sorted(f"main;f{i % 97};g{i} {i + 1}\n" for i in range(20000))
    lines.append(";".join(["z"] * 8192) + " 1\n")
    text = "".join(lines)
    space.analyze("pack", "-", "-o", "bundle", input=text)
    for source in "-", "bundle":
        exported = space.analyze("export", source, "--format", "folded", input=text).stdout
        assert sorted(exported.splitlines(keepends=True)) == lines


def test_a_file_counts_once_and_functions_join_across_files(space):
    analyzed(space, CLEAN)
    (space / "other").write_text("main;parse 1\n")
    space.analyze("in.txt", "other", "--append")
    assert dict(space.open().rows(WEIGHTS)) == {**STACKS, "main;parse": 33}
    assert space.open().value("SELECT count(*) FROM functions") == 4


def test_reports_and_exports_take_it(space):
    analyzed(space, CLEAN)
    for report in ["top"], ["tree"], ["callers", "parse"], ["diff", "in.txt"]:
        assert "parse" in space.analyze(report[0], "prof.sqlite", *report[1:]).stdout
    assert "folded" in space.analyze("info", "prof.sqlite").stdout
    for name in "html", "svg", "pprof", "firefox", "speedscope", "callgrind", "json", "jsonl":
        assert space.analyze("export", "prof.sqlite", "--format", name, text=False).stdout


REFUSED = {
    "line 1: it is not a folded stack": b"My profile\na;b 1\n",
    "line 3: it is not a folded stack": b"a;b 1\r\n\r\na;c\r\n",
    "line 2: its weight is '1.5'": b"a;b 1\na 1.5\n",
    "its weight is '1.000'": b"a;b 1.000\n",
    "its weight is '1,200'": b"a;b 1\na 1,200\n",
    "its weight is '-1'": b"a;b 1\na -1\n",
    "its weight is more than 63 bits": b"a 9223372036854775808\n",
    "add up to more than 63 bits": b"a 9223372036854775807\nb 1\n",
    "two weights": b"a;b 1 2\na 3 4\n",
    "UTF-16": CLEAN.encode("utf-16"),
    "has a NUL byte": b"a;b 1\n" * 20000 + b"\0\n",
    "nanoseconds, bytes or count": b"# event: cpu ms\na 1\n",
    "limit of 8192": b"a;" * 8192 + b"a 1\n",
    "limit of 65535": b"a;" + b"b" * 65536 + b" 1\n",
    "limit of 16 MiB": b"a;" * (9 << 20),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(space, words):
    (space / "in.txt").write_bytes(REFUSED[words])
    message = space.analyze("in.txt", status=1).stderr
    assert words in message and "in.txt" in message
    assert not (space / "prof.sqlite").exists()


def test_text_cannot_be_followed(space):
    assert "cannot be followed" in space.analyze("-", "--follow", input=CLEAN, status=1).stderr
