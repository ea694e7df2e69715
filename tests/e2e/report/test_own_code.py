"""My code, not the library's: --hide, --mine, --fold-recursion, --ignore, and processes by command."""

import json
import random
import sqlite3

import pytest
from known_profiles import folded, service
from reporting import json_of, pick
from synthetic import MS, Frame, Synthetic


def folded_ms(space, *options):
    return {stack: weight // MS for stack, weight in folded(space, *options).items()}


def write(space, *stacks):
    profile = Synthetic()
    run = profile.run()
    for stack in stacks:
        run.add(stack)
    profile.write(space / "prof.sqlite")


def alter(space, sql, *parameters):
    with sqlite3.connect(space / "prof.sqlite") as connection:
        connection.execute(sql, parameters)
    connection.close()


def test_hide_charges_the_caller_and_ignore_drops_the_sample(space):
    service().write(space / "prof.sqlite")
    assert folded_ms(space, "--hide", "^(hash|memcpy)$", "--hide", "page_", "--ignore", "walk|0x") == {
        "main;parse": 50,
        "main": 12,
        "[hidden]": 6,
    }
    # Like --focus, it sees what is hidden.
    assert sum(folded_ms(space, "--ignore", "memcpy", "--hide", "memcpy").values()) == 77
    rows = json_of(space, "diff", "prof.sqlite", "prof.sqlite", "--hide", "hash", "--ignore", "walk")
    assert "hash" not in json.dumps(rows["functions"]) and "visit" not in json.dumps(rows["functions"])

    idle = space.analyze("top", "prof.sqlite", "--hide", "nothing", "--ignore", "nobody").stderr
    assert "--ignore matches no function; --hide matches no function" in idle
    assert (
        "before --ignore there are 100" in space.analyze("top", "prof.sqlite", "--ignore=.", status=1).stderr
    )
    assert "--hide '(' is not" in space.analyze("top", "prof.sqlite", "--hide", "(", status=2).stderr


VECTOR = "std::vector<Row*, std::allocator<Row*> >::operator[]"
NAMES = ["Less::operator()", "Set::operator|", "Sum::operator+", "operator new", VECTOR, "[no stack]"]
NAMES += ["(anonymous namespace)::scan", "run::{{closure}}", "ab12", "ld+0x40"]


@pytest.mark.parametrize(
    "pattern, matched",
    [
        ("operator()", ["Less::operator()"]),
        ("Set::operator|", ["Set::operator|"]),
        ("operator+$", ["Sum::operator+"]),
        ("operator[]|operator new", ["operator new", VECTOR]),
        ("[no stack]|scan", ["[no stack]", "(anonymous namespace)::scan"]),
        ("(anonymous namespace)::s", ["(anonymous namespace)::scan"]),
        ("^ld+0x", ["ld+0x40"]),
        ("{{closure}}", ["run::{{closure}}"]),
        ("std::vector<Row*, std::allocator<…> >::operator[]", [VECTOR]),
        ("std::vector<..>::operator[]", [VECTOR]),
        ("..::operator()", ["Less::operator()"]),
        # These mean what they do in any expression.
        (r"operator\(\)|^[abcd]{2}[[:digit:]]+$", ["Less::operator()", "ab12"]),
        ("^[abcd]", ["ab12"]),
        ("Set::operator|ab", ["Set::operator|", "ab12"]),
    ],
)
def test_a_pasted_name_matches_itself(space, pattern, matched):
    write(space, *[[name] for name in NAMES])
    assert set(folded_ms(space, "--ignore", pattern)) == set(NAMES) - set(matched)
    assert {row["function"] for row in json_of(space, "callers", "prof.sqlite", pattern)} == set(matched)


@pytest.mark.parametrize("pattern", ["((a{200}){200}){200}", "(" * 40 + "a" + "+)" * 40, "(" * 101])
def test_a_pattern_that_would_take_all_memory_is_refused(space, pattern):
    write(space, ["main"])
    assert "more than" in space.analyze("top", "prof.sqlite", "--hide", pattern, status=2).stderr


def test_the_gate_is_undecided_where_ignore_sees_only_one_side(space):
    for side, stack, unwind in [("before", "spin", "truncated"), ("after", "idle;spin", "complete")]:
        profile = Synthetic()
        run = profile.run()
        run.add(stack, count=900, unwind=unwind)
        run.add("work", count=100 if side == "before" else 900)
        profile.write(space / side)
    result = space.analyze("diff", "before", "after", "--ignore", "idle", "--fail-over", "50", status=4)
    assert "--ignore does not see" in " ".join((result.stdout + result.stderr).split())


def test_mine_goes_by_source_then_by_namespace(space):
    main = Frame("main", file="/home/me/app/main.cpp")
    sort = Frame("std::sort", file="/usr/include/c++/12/bits/stl_algo.h")
    serde = Frame("serde::parse", file="/home/me/.cargo/registry/src/serde/de.rs")
    other = Frame("helper", file="/home/me/apparatus/helper.c")
    libc = Frame("malloc", module="libc.so.6", file="malloc/malloc.c")
    bare = ["_start", "std::rt::lang_start", "tool::main", "<tool::Key as core::cmp::Ord>::cmp"]
    bare += ["<&T as core::fmt::Debug>::fmt", "<u32 as tool::Hash>::mix", "memcpy@plt"]
    java = ["void java.lang.Thread.run()", "Interpreter", "java.lang.String shop.Cart.name(int)"]
    java += [
        "int32 [System.Linq] System.Linq.Enumerable::Count(class [shop] Order)",
        "void [shop] Shop::Serve()",
    ]
    write(
        space,
        ["_start", main, sort, Frame("less", file="/home/me/app/main.cpp", inlined=True)],
        ["_start", main, serde, other, libc, Frame("fault", module="[kernel]", kind="kernel")],
        [Frame(name, module="tool") for name in bare],
        [Frame(name, module="[jit]", kind="jit") for name in java],
        [Frame("[unsampled: kernel]", module=None)],
        [libc],
    )
    assert folded_ms(space, "--mine") == {
        "main;less": 1,
        "main;helper": 1,
        "tool::main;<tool::Key as core::cmp::Ord>::cmp;<u32 as tool::Hash>::mix": 1,
        "java.lang.String shop.Cart.name(int);void [shop] Shop::Serve()": 1,
        "[unsampled: kernel]": 1,
        "[hidden]": 1,
    }
    rest = {"[unsampled: kernel]": 1, "[hidden]": 3, "main;less": 1}
    assert folded_ms(space, "--mine=/home/me/app/") == {"main": 1, **rest}
    assert folded_ms(space, "--mine=/home/me") == {"main;helper": 1, **rest}
    assert "/home/me/app/" in space.analyze("top", "prof.sqlite", "--mine=/nowhere").stderr

    alter(space, "UPDATE _files SET file = replace(file, '/home/me', ?)", str(space.path))
    assert folded_ms(space, "--mine=app") == {"main": 1, **rest}


def test_mine_is_the_program_where_all_is_installed(space):
    write(space, [Frame("ExecScan", module="postgres"), Frame("deflate", module="libz.so.1")])
    alter(space, "UPDATE _modules SET path = '/usr/lib/' || module")
    assert folded_ms(space, "--mine") == {"ExecScan": 1}


def test_mine_finds_the_sources_of_go_by_its_runtime(space):
    names = {"runtime.goexit": "/opt/go/src/runtime/asm.s", "main.f": "/opt/gopher/f.go"}
    names["sort.Ints"] = "/opt/go/src/sort/sort.go"
    write(space, [Frame(name, file=file) for name, file in names.items()])
    assert folded_ms(space, "--mine") == {"main.f": 1}


def test_code_inlined_into_a_hidden_function_is_not_said_to_be_inlined_into_its_caller(space):
    write(space, ["main", "sort", Frame("less", inlined=True), Frame("key", inlined=True)])
    text = space.analyze("export", "prof.sqlite", "--format", "jsonl", "--hide", "sort").stdout
    (sample,) = map(json.loads, text.splitlines())
    assert pick(sample["frames"], "function", "inlined") == [("key", True), ("less", False), ("main", False)]


@pytest.mark.parametrize(
    "stack, short",
    [
        ("main;fib;fib;fib;add", "main;fib;add"),
        ("main;expr;term;expr;term;expr;term;digit", "main;expr;term;digit"),
        ("main;expr;term;expr;term;expr", "main;expr;term;expr"),
        ("main;call;serve;call;parse", "main;call;serve;call;parse"),
    ],
)
def test_recursion_is_folded(space, stack, short):
    write(space, stack)
    assert folded_ms(space, "--fold-recursion") == {short: 1}


def test_folding_changes_no_cost_and_invents_no_call(space):
    choose = random.Random(15).choices
    stacks = [choose("abcde", k=depth) for depth in range(1, 200)]
    write(space, *stacks)
    assert json_of(space, "top", "prof.sqlite", "--fold-recursion") == json_of(space, "top", "prof.sqlite")
    assert max(stack.count(";") for stack in folded(space, "--fold-recursion")) < 15

    write(space, *(["main", *("walk", "visit") * depth, "leaf"] for depth in range(1, 9)))
    assert folded_ms(space, "--fold-recursion", "--hide", "visit") == {"main;walk;leaf": 8}


def write_scripts(space):
    profile = Synthetic()
    run = profile.run()
    commands = ["python3 /srv/web.py --port 80", "python3 'the jobs/worker.py'", "time python3 worker.pyc"]
    commands.append("/opt/a-rather-long-program-name -v")
    for pid, name in enumerate(["python3", "python3", "time", "a-rather-long-p"]):
        run.add("main", count=1 << pid, thread=run.thread(name, pid=pid + 1, process=name))
    profile.write(space / "prof.sqlite")
    for pid, command in enumerate(commands, 1):
        alter(space, "UPDATE _processes SET command = ? WHERE pid = ?", command, pid)


def test_process_matches_command_lines(space):
    write_scripts(space)
    for pattern, ms in {
        "python3": 3,
        "*worker*": 6,
        "worker.py": 2,
        "web.py --port 80": 1,
        "python3 /srv/*": 1,
        "a-rather-long-program-name": 8,
    }.items():
        assert folded_ms(space, "--process", pattern) == {"main": ms}, pattern
    space.analyze("top", "prof.sqlite", "--process", "work", status=1)


def test_processes_of_one_name_are_one_program(space):
    write_scripts(space)
    rows = json_of(space, "top", "prof.sqlite", "--by", "program")
    assert pick(rows, "program", "processes", "self_samples") == [
        ("a-rather-long-p", 1, 8),
        ("time", 1, 4),
        ("python3", 2, 3),
    ]


@pytest.mark.parametrize("inlined", [True, False])
def test_a_table_that_inlined_library_code_leads_names_the_option(space, inlined):
    less = Frame("<u64 as core::cmp::PartialOrd>::lt", file="/rustc/1/library/core/cmp.rs", inlined=inlined)
    write(space, [Frame("tool::rank", file="/src/main.rs"), less])
    table = space.analyze("top", "prof.sqlite").stdout
    assert "--mine" in table and ("--no-inlines" in table) == inlined
    assert "leads" not in space.analyze("top", "prof.sqlite", "--mine").stdout
