"""--scrub leaves no data in the spool, and the stacks stay whole."""

import json
from collections import Counter

import pytest

# The program reverses it. It ends with three characters that spell 0x406162.
SECRET = "correct horse battery st" + "ba@"


def raw_values(space):
    """The bytes of every stack copy, register and chain, and the whole dump."""
    dump = space.analyze("dump", "--stack-bytes", "raw.bin").stdout
    values = bytearray()
    for record in map(json.loads, dump.splitlines()):
        if record["type"] == "sample":
            values += bytes.fromhex(record["stack"])
            for word in filter(None, record["registers"] + record["user_chain"]):
                values += int(word, 16).to_bytes(8, "little")
    return bytes(values), dump


@pytest.mark.parametrize(
    ("backend", "linking"), [("perf", "-no-pie"), ("perf", "-pie"), ("signal", "-no-pie")]
)
def test_no_part_of_a_secret_is_in_the_spool(space, backend, linking):
    space.build(f"gcc -O2 {linking} $SRC/capture/secret.c -o prog")
    pieces = [SECRET.encode()[i : i + 8].ljust(8, b"\0") for i in range(0, len(SECRET), 8)]
    command = ["--backend", backend, "./prog", SECRET[::-1]]

    space.record(*command)
    values, dump = raw_values(space)
    assert all(piece in values for piece in pieces) and SECRET[::-1] in dump

    database = space.profile("--scrub", *command)
    values, dump = raw_values(space)
    assert not any(piece in values for piece in pieces) and SECRET[::-1] not in dump
    assert database.value("SELECT scrubbed FROM runs") == 1
    whole = [stack for stack, unwind in database.user_stacks() if unwind == "complete"]
    assert sum(stack.endswith("main;leaf") for stack in whole) > 10


@pytest.mark.parametrize("flags", ["-DALTERNATE -fno-omit-frame-pointer", "-no-pie"])
def test_signal_handlers_unwind_as_without_it(space, flags):
    space.build(f"gcc -O2 {flags} $SRC/capture/handler.c -o prog")
    plain, scrubbed = (
        Counter(space.profile(*options, "./prog").user_stacks()) for options in ([], ["--scrub"])
    )
    ((commonest, _),) = plain.most_common(1)
    assert commonest[0].endswith("handler;leaf") and scrubbed.most_common(1)[0][0] == commonest


def test_a_library_loaded_on_another_cpu_keeps_its_frames(space):
    space.build(
        "gcc -O2 -shared -fPIC -DSHARE=200 $SRC/capture/work.c -o plugin.so\n"
        "for i in $(seq 12); do cp plugin.so plugin$i.so; done; gcc -O2 $SRC/capture/hop.c -o prog -ldl"
    )
    database = space.profile("--scrub", "-F", "5000", "./prog", *(f"./plugin{i}.so" for i in range(1, 13)))
    stacks = [stack for stack in database.user_stacks() if stack[0].endswith("leaf")]
    assert len(stacks) > 50
    assert all(stack.endswith("main;outer;leaf") and unwind == "complete" for stack, unwind in stacks)


def test_a_scrubbed_spool_gets_a_deleted_program_only_on_request(space):
    space.build("gcc -O2 -DMAIN $SRC/capture/work.c -o prog -Wl,--build-id=0xabcd; cp prog again")
    run_deleted = "exec 7<$0; rm $0; exec /proc/self/fd/7 linger"
    database = space.profile("--scrub", "sh", "-c", run_deleted, "prog")
    assert '"name":"abcd' not in space.analyze("dump", "raw.bin").stdout
    assert database.value("SELECT count(*) FROM samples WHERE function = 'leaf'") > 20
    space.record("--scrub", "--embed", "sh", "-c", run_deleted, "again")
    assert '"name":"abcd' in space.analyze("dump", "raw.bin").stdout
