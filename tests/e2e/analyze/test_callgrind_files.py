"""Callgrind's own files as an input."""

import re

import pytest
from harness import need

HEADER = "# callgrind format\nversion: 1\ncreator: callgrind-3.19.0\npid: 9\ncmd: ./app x\nevents: Ir\n"
STACKS = """SELECT folded, unwind, sum(weight) FROM samples JOIN stacks USING (stack_id)
    WHERE event = (SELECT event FROM events LIMIT 1) GROUP BY 1, 2"""


def function(name, cost, *calls):
    """A call is a callee, a line and a cost."""
    return f"fn={name}\n1 {cost}\n" + "".join(f"cfn={f}\ncalls=1 1\n{line} {n}\n" for f, line, n in calls)


def part(*functions):
    body = "".join(functions)
    total = sum(map(int, re.findall(r"^fn=.*\n1 (\d+)", body, re.M)))
    return f"{HEADER}fl=app.c\n{body}totals: {total}\n"


def analyzed(space, text):
    (space / "in.out").write_bytes(text.encode())
    space.analyze("in.out", "--force")
    return space.open()


def stacks(database):
    return {(folded, unwind == "complete"): weight for folded, unwind, weight in database.rows(STACKS)}


def test_edges_give_a_stack_only_where_it_is_certain(space):
    database = analyzed(
        space,
        part(
            function("main", 1, ("a", 2, 42), ("b", 3, 13)),
            function("a", 2, ("shared", 4, 40)),
            function("b", 3, ("shared", 5, 10)),
            function("shared", 20, ("leaf", 6, 30)),
            function("leaf", 30),
        ),
    )
    assert stacks(database) == {
        ("main", True): 1,
        ("main;a", True): 2,
        ("main;b", True): 3,
        ("shared", False): 20,
        ("shared;leaf", False): 30,
    }
    assert "separate-callers" in database.value("SELECT advice FROM diagnostics WHERE kind = 'no_callers'")


def test_a_function_that_is_also_a_root_is_not_all_charged_to_its_caller(space):
    database = analyzed(space, part(function("main", 1, ("handler", 2, 5)), function("handler", 50)))
    assert stacks(database) == {("main", True): 1, ("handler", False): 50}


def test_a_coroutine_is_not_stacked_on_the_one_that_switched_to_it(space):
    text = part(
        function("main", 1, ("swapcontext@@GLIBC_2.2.5", 2, 9)),
        function("swapcontext@@GLIBC_2.2.5", 2, ("yield", 3, 7)),
        function("yield", 3, ("yields_caller", 4, 4)),
        function("yields_caller", 4),
    )
    assert stacks(analyzed(space, text)) == {
        ("main", True): 1,
        ("main;swapcontext", True): 2,
        ("yield", False): 3,
        ("yields_caller", False): 4,
    }


@pytest.mark.parametrize(
    "shared, helper, status",
    [(10, "parse_word", 0), (14, "parse_word", 0), (30, "parse_word", 4), (10, "word", 4)],
)
def test_a_focused_gate_does_not_pass_what_it_may_have_missed(space, shared, helper, status):
    for side, cost, name in ("before", 10, "parse_word"), ("after", shared, helper):
        text = part(
            function("main", 1, ("parse", 2, 1000 + cost), ("draw", 3, 6), (name, 4, 20)),
            function("parse", 1000, ("shared", 5, cost)),
            function("draw", 1, ("shared", 6, 5)),
            function(name, 20),
            function("shared", cost + 5),
        )
        (space / side).write_text(text)
    space.analyze("diff", "before", "after", "--focus", "^parse", "--fail-over", "0.5", status=status)


def test_a_context_that_was_cut_has_the_callers_that_it_names_and_no_more(space):
    database = analyzed(
        space,
        part(
            function("main", 1, ("a'main", 2, 8), ("b'main", 3, 8)),
            function("a'main", 1, ("f'a'main", 4, 7)),
            function("b'main", 1, ("f'b'main", 5, 7)),
            function("f'a'main", 1, ("g'f'a", 6, 6)),
            function("f'b'main", 1, ("g'f'b", 7, 6)),
            function("g'f'a", 1, ("h'g'f", 8, 5)),
            function("g'f'b", 1, ("h'g'f", 8, 5)),
            function("h'g'f", 10),
        ),
    )
    found = stacks(database)
    assert (found["main;a;f;g", True], found["main;b;f;g", True], found["f;g;h", False]) == (1, 1, 10)
    lines = "SELECT f.line FROM samples s JOIN stack_frames f USING (stack_id) WHERE s.function = 'h'"
    assert database.column(lines + " ORDER BY depth") == [1, 8, None]


def test_recursion_names_and_calls_from_two_lines(space):
    rust = "<&'a T as Show>::fmt"
    database = analyzed(
        space,
        part(
            function("main", 1, ("walk'main", 2, 4), ("walk'main", 3, 5), (f"{rust}'main", 4, 6)),
            function("walk'main", 2, ("walk'2'main", 7, 7)),
            function("walk'2'main", 3, ("walk'2'main", 7, 2), ("_ZN2ns3endEv'walk'main", 8, 4)),
            function("_ZN2ns3endEv'walk'main", 4),
            function(f"{rust}'main", 6),
        ),
    )
    assert stacks(database) == {
        ("main", True): 1,
        ("main;walk", True): 5,
        ("main;walk;ns::end", True): 4,
        (f"main;{rust}", True): 6,
    }
    lines = database.rows("SELECT line, total FROM line_totals WHERE function = 'main' ORDER BY 1")
    assert lines == [(None, 9), (1, 1), (4, 6)]


COMPRESSED = """version: 1
creator: callgrind-3.19.0
positions: instr line
events: Ir Dr

ob=(1) /bin/app
fl=(1) a.c
fn=(1) main
0x10 5 3 1
+2 * 4
fi=(2) inline.h
+1 +20 5 2
jump=1 +3 *
* *
fe=(1)
cob=(2) /lib/libx.so
cfi=(3) ???
cfn=(2) 0x00000000000012a0
calls=1 0x99 0
-1 -19 7 1

ob=(2)
fl=(3)
fn=(2)
0x99 0 7 1
totals: 19 4
"""


@pytest.mark.parametrize(
    "text",
    [COMPRESSED, COMPRESSED.replace("\n", "\r"), "\ufeff" + COMPRESSED.replace("\n", " \r\n").rstrip()],
)
def test_short_names_positions_and_several_events(space, text):
    database = analyzed(space, text)
    assert database.rows("SELECT event, weight FROM events") == [("instructions", 19), ("Dr", 4)]
    lines = "SELECT module, function, file, line, total FROM line_totals WHERE event = 'instructions'"
    assert set(database.rows(lines)) == {
        ("app", "main", "a.c", 5, 7),
        ("app", "main", "inline.h", 25, 5),
        ("app", "main", "a.c", 6, 7),
        ("libx.so", "libx.so+0x12a0", None, None, 7),
    }
    assert database.rows("SELECT backend, intact FROM runs") == [("callgrind", 1)]


@pytest.mark.parametrize("ending", ["", "totals: 20 4\n"])
def test_a_file_without_its_right_totals_decides_no_gate(space, ending):
    (space / "whole").write_text(COMPRESSED)
    (space / "cut").write_text(COMPRESSED.replace("totals: 19 4\n", ending))
    assert "damaged" in space.analyze("diff", "whole", "cut", "--fail-over", "1", status=4).stdout


def test_our_own_export_is_read_but_not_taken_for_counts(space):
    (space / "in.folded").write_text("# event: instructions count\nmain;a 3\nmain;b 4\n")
    database = analyzed(space, space.analyze("export", "in.folded", "--format", "callgrind").stdout)
    assert stacks(database) == {("(root);main;a", True): 3, ("(root);main;b", True): 4}
    assert database.value("SELECT backend FROM runs") == "callgrind-format"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("fn=(4)\n", "line 7: the name (4) has not been given"),
        ("1 2\n", "no fn= before it"),
        ("fn=a\n1 2 3\n", "more costs than there are events"),
        ("fn=a\n1 2.5\n", "'2.5' is not a whole number"),
        ("fn=a\n1 9223372036854775807\n1 1\n", "more than 63 bits"),
        ("fn=a\ncalls=1 1\n", "no cfn="),
        ("Hello\n", "'Hello' is not part of Callgrind's format"),
        ("version: 2\n", "newer than this program"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(space, body, words):
    (space / "in.out").write_text(HEADER + body)
    assert words in space.analyze("in.out", status=1).stderr


@pytest.mark.parametrize(
    "options",
    [
        "--tool=callgrind --dump-instr=yes --collect-jumps=yes --cache-sim=yes --callgrind-out-file=out",
        "--tool=callgrind --separate-callers=2 --compress-strings=no --combine-dumps=yes "
        "--dump-every-bb=1000 --callgrind-out-file=out",
        "--tool=cachegrind --cachegrind-out-file=out",
    ],
)
def test_totals_equal_valgrinds_own(space, options):
    need("valgrind")
    printed = space.run("valgrind", *options.split(), "true").stderr
    total = int(re.search(r"I +refs: +([\d,]+)", printed)[1].replace(",", ""))
    space.analyze("out")
    assert space.open().value("SELECT weight FROM events WHERE event = 'instructions'") == total
    assert space.open().value("SELECT intact FROM runs")
