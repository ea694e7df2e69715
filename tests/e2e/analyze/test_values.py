"""--values: the arguments of sampled functions, and top --by value."""

import csv
import json
import platform
from pathlib import Path

import perf_file
import pytest
from harness import cannot_run, need, need_root
from known_arguments import RUST, C, check_values, write_program

GDB_STEPS = Path(perf_file.__file__).with_name("gdb_steps.py")
PERF_REGISTERS = 0xFF01FF  # in the order of gdb_steps.py


def perf_data_of(stepped):
    """A sample at every instruction that gdb has stepped to."""
    records = [
        perf_file.mmap(1, path, start, end - start, offset, inode=inode)
        for start, end, offset, mode, inode, path in stepped["mappings"]
        if "x" in mode and inode
    ]
    for time, (registers, stack, _) in enumerate(stepped["steps"], 2):
        size = len(stack) // 2
        state = perf_file.words(2, *registers, size) + bytes.fromhex(stack) + perf_file.words(size)
        records.append(perf_file.sample(time, registers[8], rest=state))
    event = perf_file.event(extra=perf_file.REGS_USER | perf_file.STACK_USER, registers=PERF_REGISTERS)
    return perf_file.file_mode(records, [event])


@pytest.mark.parametrize(
    ("compiler", "seed", "least_known"),
    [
        ("gcc -O2", 3, 0.5),
        pytest.param("gcc -O2 -gdwarf-4", 39, 0.5, marks=pytest.mark.plain_build),
        pytest.param("gcc -O3 -gsplit-dwarf", 7, 0.5, marks=pytest.mark.plain_build),
        pytest.param("gcc -O0", 1, 0.7, marks=pytest.mark.plain_build),
        ("clang -O2", 8, 0.3),
        pytest.param("clang -Os -gdwarf-4", 10, 0.3, marks=pytest.mark.plain_build),
        pytest.param("clang -O0", 2, 0.7, marks=pytest.mark.plain_build),
        pytest.param("rustc -O", 5, 0.3, marks=pytest.mark.plain_build),
        # In these two, an inlined function reads only some bits of an argument.
        pytest.param("clang -O2", 5, 0.3, marks=pytest.mark.plain_build),
        pytest.param("rustc -O", 4, 0.3, marks=pytest.mark.plain_build),
        # In these, an inlined function assigns to its caller's parameter.
        pytest.param("rustc -O", 25, 0.3, marks=pytest.mark.plain_build),
        pytest.param("rustc -O", 130, 0.3, marks=pytest.mark.plain_build),
    ],
)
def test_no_value_is_wrong_at_any_instruction(space, compiler, seed, least_known):
    if platform.machine() != "x86_64":
        cannot_run("needs x86-64")
    need("gdb", compiler.split()[0])
    language, source = (RUST, "probes.rs") if "rustc" in compiler else (C, "probes.c")
    for program in ("truth", "probes"):
        (space / source).write_text(write_program(language, seed, tells=program == "truth"))
        space.build(f"{compiler} -g {source} -o {program}")
    space.run("gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off", "-x", GDB_STEPS, "./probes")
    stepped = json.loads((space / "steps.json").read_text())
    (space / "perf.data").write_bytes(perf_data_of(stepped))
    space.analyze("perf.data", "--values", "probe[0-9]+$", "--debug-dir", ".")
    database = space.open()

    wrong, rows, known = check_values(database.connection, space.run("./truth").stdout)
    assert not wrong
    assert known > least_known * rows > 500

    # gdb gives the value of the moment, so it also knows those that the function has changed.
    ours = {
        (sample_id - 1, function, name): value
        for sample_id, function, name, value in database.rows(
            "SELECT sample_id, function, name, value FROM argument_values "
            "WHERE moment = 'sample' AND kind <> 'enum'"
        )
    }
    pairs = [
        (function, name, int(ours[step, function, name]), value)
        for step, (_, _, asked) in enumerate(stepped["steps"])
        for function, name, value in asked
        if name.startswith("m") and (step, function, name) in ours
    ]
    assert pairs
    assert not [pair for pair in pairs if pair[2] != pair[3]]


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -Os", "g++ -O2", "clang++ -O0"])
def test_no_value_is_wrong_in_unusual_frames(space, compiler):
    if platform.machine() != "x86_64":
        cannot_run("needs x86-64")
    need(compiler.split()[0])
    space.build(f"{compiler} -g $SRC/values/unusual.cpp -o unusual")
    space.record("-F", "20000", "--stack-size", "2048", "./unusual")
    space.analyze("raw.bin", "--values", "^probe_")
    rows = space.open().rows("SELECT DISTINCT name, value FROM argument_values WHERE value NOT NULL")
    assert rows
    assert rows == [(name, int(name.rpartition("is_")[2])) for name, _ in rows]


@pytest.fixture
def sorter(space):
    space.build("gcc -O2 -g $SRC/values/sorter.c -o sorter")
    return space


def rows_of(space, *arguments):
    output = space.analyze("top", *arguments, "--by", "value", "--format", "csv").stdout
    return list(csv.DictReader(output.splitlines()))


def shares(rows, argument):
    chosen = [row for row in rows if row["argument"] == argument]
    whole = sum(int(row["total"]) for row in chosen)
    return {(row["low"], row["high"]): int(row["total"]) / whole for row in chosen}


def test_top_gives_few_values_exactly_and_many_as_ranges(sorter):
    sorter.become_ordinary_user()
    sorter.record("-F", "5000", "./sorter")
    sorter.analyze("raw.bin", "--values", "^sort_rows$")
    rows = rows_of(sorter, "prof.sqlite")
    assert {row["function"] for row in rows} == {"sort_rows"}

    by_length = shares(rows, "rows.length")
    assert set(by_length) <= {("100", "100"), ("300", "300"), ("", "")}
    assert by_length["300", "300"] == pytest.approx(0.75, abs=0.1)
    assert {low for low, _ in shares(rows, "order")} >= {"ASCENDING", "DESCENDING"}
    assert {low for low, _ in shares(rows, "stable")} >= {"true", "false"}
    assert ("18446744073709551615",) * 2 in shares(rows, "limit")

    ranges = [(int(low), int(high)) for low, high in shares(rows, "round") if low]
    assert 3 < len(ranges) <= 12
    assert ranges[0][0] < 0
    assert all(low <= high < next_low for (low, high), (next_low, _) in zip(ranges, ranges[1:], strict=False))

    database = sorter.open()
    total = database.value("SELECT total FROM function_totals WHERE function = 'sort_rows'")
    assert sum(int(row["total"]) for row in rows if row["argument"] == "round") == total
    table = sorter.analyze("top", "prof.sqlite", "--by", "value").stdout
    assert "by rows.length (size_t)" in table
    assert rows_of(sorter, "raw.bin", "--values", "^sort_rows$") == rows


def test_every_matching_frame_has_rows_at_its_depth(sorter):
    sorter.record("-F", "5000", "./sorter")
    sorter.analyze("raw.bin", "--values", "^(sort_rows|mix|weigh)$", "--jobs", "1", "--json", "all.json")
    sorter.analyze("raw.bin", "--values", "^(sort_rows|mix|weigh)$", "--jobs", "4")
    database = sorter.open()
    frames = database.rows(
        "SELECT sample_id, depth, f.function FROM samples JOIN stack_frames f USING (stack_id) "
        "WHERE f.function IN ('sort_rows', 'mix', 'weigh')"
    )
    assert {function for _, _, function in frames} == {"sort_rows", "mix", "weigh"}
    assert set(database.rows("SELECT sample_id, depth, function FROM argument_values")) == set(frames)
    assert database.column(
        "SELECT DISTINCT value FROM argument_values WHERE name = 'salt' AND moment NOT NULL"
    ) == [77]

    cursor = database.connection.execute("SELECT * FROM argument_values")
    stored = [dict(zip([column[0] for column in cursor.description], row, strict=True)) for row in cursor]
    assert json.loads((sorter / "all.json").read_text())["argument_values"] == stored


def test_a_wait_has_the_arguments_of_its_start(sorter):
    need_root()
    sorter.record("--off-cpu", "./sorter", "nap")
    sorter.analyze("raw.bin", "--values", "^nap$")
    by_length = shares(rows_of(sorter, "prof.sqlite", "--event", "off-cpu"), "ms")
    assert set(by_length) == {("10", "10"), ("30", "30")}


def test_a_spool_that_has_grown_gives_the_rows_of_a_whole_analysis(sorter):
    sorter.record("-F", "5000", "./sorter")
    whole = (sorter / "raw.bin").read_bytes()
    sorter.analyze("raw.bin", "--values", "sort_rows", "--db", "whole.sqlite")
    for size in (len(whole) - 10, len(whole)):
        (sorter / "growing.bin").write_bytes(whole[:size])
        sorter.analyze("growing.bin", "--values", "sort_rows", "--append")
    query = "SELECT * FROM argument_values"
    assert sorter.open().rows(query) == sorter.open("whole.sqlite").rows(query) != []


def test_values_come_only_on_request_and_stay_out_of_shared_files(sorter):
    sorter.record("-F", "5000", "./sorter")
    sorter.analyze("raw.bin")
    assert sorter.open().value("SELECT count(*) FROM argument_values") == 0
    assert "--values" in sorter.analyze("top", "prof.sqlite", "--by", "value", status=1).stderr

    sorter.analyze("raw.bin", "--values", "sort_rows", "--db", "values.sqlite")
    for name in ("html", "svg", "folded", "pprof", "speedscope", "firefox", "callgrind", "jsonl"):
        plain, with_values = (
            sorter.analyze("export", database, "--format", name, text=False).stdout
            for database in ("prof.sqlite", "values.sqlite")
        )
        assert plain == with_values, name


def test_what_gives_no_values_says_why(sorter):
    sorter.record("--scrub", "-o", "scrubbed.bin", "./sorter")
    assert "--scrub" in sorter.analyze("scrubbed.bin", "--values", "sort", status=1).stderr
    sorter.record("./sorter")
    assert "not a regular expression" in sorter.analyze("raw.bin", "--values", "(", status=2).stderr
    assert not (sorter / "prof.sqlite").exists()
    assert "--values 'nothing'" in sorter.analyze("raw.bin", "--values", "nothing").stderr
    refused = sorter.analyze("top", "prof.sqlite", "--values", "sort", "--by", "value", status=2)
    assert "database" in refused.stderr
