"""The binaries outlive the recording: the cache, saved files, --embed and pack."""

import json
import os
import shutil
import subprocess
from collections import Counter

import pytest
from harness import NOBODY, cannot_run, need, need_perf_events, need_root
from waiting import wait_until

BUILD_PROGRAM = "gcc -O2 -g -DMAIN $SRC/capture/work.c -o prog"
BUILD_IMPOSTOR = "gcc -O2 -g -DMAIN -DLEAF=fake $SRC/capture/work.c -o impostor"
ALL_FRAMES = """SELECT time_ns, unwind, depth, f.function, f.file, f.line, f.module, address
                FROM samples JOIN stack_frames f USING (stack_id) ORDER BY sample_id, depth"""


def cached(space):
    return sorted((space / ".cache/spoolprof/binaries").glob("*"))


def records(space, spool, kind):
    lines = map(json.loads, space.analyze("dump", spool).stdout.splitlines())
    return [record for record in lines if record["type"] == kind]


def leaves(space, spool="raw.bin"):
    """How often each function is the leaf of a whole stack through outer."""
    space.analyze(spool, "--db", "leaves.sqlite")
    stacks = space.open("leaves.sqlite").user_stacks()
    return Counter(
        stack.split(";")[-1] for stack, unwind in stacks if ";outer;" in stack and unwind == "complete"
    )


def need_mount_namespaces(space):
    need("unshare", "mount")
    if space.run("unshare", "-Urm", "true", status=None).returncode:
        cannot_run("needs user namespaces")


def frames_without_files(space, spool):
    """Analyzes where neither the programs, nor the cache, nor the system's debug files are."""
    need_mount_namespaces(space)
    for path in space.path.iterdir():
        if path.name != spool:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    hide = 'test ! -d /usr/lib/debug || mount -t tmpfs none /usr/lib/debug; exec "$@"'
    space.run("unshare", "-Urm", "sh", "-ec", hide, "sh", space.sp_analyze, f"./{spool}")
    return space.open().rows(ALL_FRAMES)


@pytest.mark.parametrize("build_id", ["sha1", "none", "0x0123456789abcdef"])
def test_the_cache_survives_an_overwrite_in_place(space, build_id):
    space.build(f"{BUILD_PROGRAM} -Wl,--build-id={build_id}; {BUILD_IMPOSTOR} -Wl,--build-id={build_id}")
    space.record("-o", "first.bin", "./prog")
    (space / "prog").write_bytes((space / "impostor").read_bytes())
    space.record("-o", "second.bin", "./prog")
    (space / "prog").unlink()
    assert len(cached(space)) == 2
    first, second = leaves(space, "first.bin"), leaves(space, "second.bin")
    assert first["leaf"] > 20 and not first["fake"]
    assert second["fake"] > 20 and not second["leaf"]


def test_a_program_overwritten_as_soon_as_it_has_run_keeps_its_names(space):
    space.build(f"{BUILD_PROGRAM} -DSHARE=7; {BUILD_IMPOSTOR}")
    space.record("sh", "-c", "./prog; cat impostor >prog; ./prog")
    found = leaves(space)
    assert found["leaf"] > 20 and found["fake"] > 20


def test_the_cache_holds_only_the_users_sampled_binaries_once(space):
    space.build(
        "echo 'void idle(void) {}' | gcc -shared -xc - -o idle.so\n"
        f"{BUILD_PROGRAM} -Wl,--no-as-needed,-z,now ./idle.so -Wl,--build-id=0xabcd"
    )
    need_perf_events()
    recorders = [space.start(space.sp_rec, "-q", "-F", "200", "-o", f"{i}.bin", "./prog") for i in range(3)]
    assert [recorder.wait() for recorder in recorders] == [0, 0, 0]
    copies = {path.name: path.read_bytes() for path in cached(space)}
    assert copies.pop("abcd") == (space / "prog").read_bytes()
    # The loader may leave an address in idle.so on the stack, which counts as a caller.
    assert list(copies.values()) in ([], [(space / "idle.so").read_bytes()])
    assert cached(space)[0].parent.stat().st_mode & 0o777 == 0o700


def test_the_cache_can_be_moved_capped_and_turned_off(space):
    space.build(f"{BUILD_PROGRAM} -Wl,--build-id=0xaaaa; {BUILD_IMPOSTOR} -Wl,--build-id=0xbbbb")
    space.record("--no-cache", "./prog")
    assert not (space / ".cache").exists()
    space.record("./prog", env={"XDG_CACHE_HOME": str(space / "elsewhere")})
    assert (space / "elsewhere/spoolprof/binaries/aaaa").exists()
    room_for_one = str((space / "prog").stat().st_size * 3 // 2)
    space.record("--cache-size", room_for_one, "./prog")
    space.record("--cache-size", room_for_one, "./impostor")
    assert [path.name for path in cached(space)] == ["bbbb"]


def test_an_unusable_cache_costs_only_a_note(space):
    space.build(BUILD_PROGRAM)
    (space / ".cache").touch()
    database = space.profile("./prog")
    assert "prog" in database.value("SELECT subject FROM diagnostics WHERE kind = 'binary_not_cached'")


@pytest.mark.parametrize("link", [".cache", ".cache/spoolprof/binaries"])
def test_root_follows_no_other_users_link_to_the_cache(space, link):
    need_root()
    space.build(
        f"{BUILD_PROGRAM}; mkdir -p roots $(dirname {link}); ln -s $PWD/roots {link}; cp prog roots/abcd"
    )
    os.lchown(space / link, NOBODY, NOBODY)
    database = space.profile("--cache-size", str((space / "prog").stat().st_size), "./prog")
    assert os.listdir(space / "roots") == ["abcd"]
    assert "another user" in database.value(
        "SELECT subject FROM diagnostics WHERE kind = 'binary_not_cached'"
    )


def test_the_cache_evicts_only_its_own_files(space):
    space.build(
        f"{BUILD_PROGRAM} -Wl,--build-id=0xabcd; mkdir -p mine/spoolprof/binaries; ln -s mine/ .cache"
    )
    for name in ("notes", "eeee"):
        shutil.copy(space / "prog", space / ".cache/spoolprof/binaries" / name)
    space.record("--cache-size", str((space / "prog").stat().st_size), "./prog")
    assert [path.name for path in cached(space)] == ["abcd", "notes"]


@pytest.mark.parametrize("mode, is_embedded", [(0o600, False), (0o644, True)])
def test_root_embeds_no_private_file_as_another_users_dwarf_package(space, mode, is_embedded):
    need_root()
    space.build(f"{BUILD_PROGRAM} -static -s; cp /bin/true roots; chmod {mode:o} roots; ln -s roots prog.dwp")
    os.chown(space / "prog", NOBODY, NOBODY)
    space.record("--embed", "./prog")
    assert any(piece["name"].endswith(".dwp") for piece in records(space, "raw.bin", "file")) == is_embedded


@pytest.mark.plain_build
def test_a_large_file_is_embedded_in_little_memory(space):
    space.build(f"{BUILD_PROGRAM} -static -DSHARE=7; truncate -s 80M prog")
    need_perf_events()
    # A child's peak starts at its parent's size, so the parent must be small.
    need("time")
    space.run("time", "-o", "peak", "-f", "%M", space.sp_rec, "--embed", "--rotate", "0.1", "./prog")
    assert int((space / "peak").read_text()) < 50 << 10
    (space / "prog").unlink()
    assert leaves(space, min(space.path.glob("raw.bin*")))["leaf"] > 0


def test_a_system_program_that_is_upgraded_is_in_the_later_segments(space):
    need_mount_namespaces(space)
    need_perf_events()
    space.build(f"{BUILD_PROGRAM} -DSHARE=2; {BUILD_IMPOSTOR}")
    upgrade = """/usr/sbin/prog & until grep -q sbin/prog /proc/$!/maps; do :; done
                 sleep 0.1; mv /usr/sbin/impostor /usr/sbin/prog; wait"""
    script = 'mount -t tmpfs none /usr/sbin; cp prog impostor /usr/sbin; exec "$@"'
    record = [space.sp_rec, "--rotate", "0.1", "sh", "-c", upgrade]
    space.run("unshare", "-Urm", "sh", "-ec", script, "sh", *record)
    space.analyze(*sorted(space.path.glob("raw.bin.0*"))[3:])
    assert "leaf" in space.open().column("SELECT function FROM samples")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_deleted_program_is_saved_in_the_spool(space, build_id):
    space.build(f"{BUILD_PROGRAM} -Wl,--build-id={build_id}")
    space.become_ordinary_user()
    space.record("--no-cache", "sh", "-c", "exec 7<prog; rm prog; exec /proc/self/fd/7 linger")
    assert leaves(space)["leaf"] > 20


def test_a_program_deleted_after_it_ran_is_saved_in_the_spool(space):
    space.build(BUILD_PROGRAM)
    space.record("--no-cache", "sh", "-c", "./prog linger; rm prog")
    assert leaves(space)["leaf"] > 20


def test_a_memfd_is_saved_without_privilege(space):
    space.build(
        "gcc -O2 -shared -fPIC $SRC/capture/work.c -o plugin.so\ngcc -O2 $SRC/capture/load.c -o prog -ldl"
    )
    space.become_ordinary_user()
    space.record("--no-cache", "./prog", "plugin.so")
    assert leaves(space)["leaf"] > 20


@pytest.mark.parametrize("linker", ["bfd", "gold -Wl,--build-id=none"])
def test_a_deleted_library_is_rebuilt_from_memory_without_privilege(space, linker):
    space.build(
        f"gcc -O2 -shared -fPIC -fuse-ld={linker} $SRC/capture/work.c -o plugin.so\n"
        "gcc -O2 -DFROM_PATH $SRC/capture/load.c -o prog -ldl"
    )
    space.become_ordinary_user()
    space.record("--no-cache", "./prog", "./plugin.so")
    assert leaves(space).total() > 20


def test_a_file_of_another_mount_namespace_is_saved(space):
    need_mount_namespaces(space)
    space.build(f"{BUILD_PROGRAM}; {BUILD_IMPOSTOR}")
    space.record(
        "--no-cache", "unshare", "-Urm", "sh", "-c", "mount --bind prog impostor && exec ./impostor linger"
    )
    (space / "prog").unlink()
    found = leaves(space)
    assert found["leaf"] > 20 and not found["fake"]


DEBUG_LAYOUTS = {
    "debuglink": f"""{BUILD_PROGRAM}; objcopy --only-keep-debug prog prog.debug
                     strip prog; objcopy --add-gnu-debuglink=prog.debug prog""",
    "dwz": f"{BUILD_PROGRAM}; {BUILD_IMPOSTOR}; dwz -m shared.dwz prog impostor",
    "split": "gcc -O2 -g -gsplit-dwarf -DMAIN -c $SRC/capture/work.c; gcc work.o -o prog",
}


@pytest.mark.parametrize("layout", DEBUG_LAYOUTS)
@pytest.mark.parametrize("way", ["embed", "pack"])
def test_a_bundle_needs_no_other_file(space, way, layout):
    need("dwz", "objcopy")
    space.build(DEBUG_LAYOUTS[layout])
    if way == "embed":
        space.record("--embed", "-o", "bundle", "./prog")
        space.analyze("./bundle")
    else:
        space.profile("./prog")
        space.analyze("pack", "--strict", "raw.bin", "-o", "bundle")
    expected = space.open().rows(ALL_FRAMES)
    assert any(frame[3] == "middle" and frame[5] for frame in expected)
    assert frames_without_files(space, "bundle") == expected


def test_embedding_is_once_a_file_and_a_segment(space):
    space.build(f"{BUILD_PROGRAM} -static -s -Wl,--build-id=0xabcd")
    space.record("--embed", "--rotate", "0.5", "sh", "-c", "./prog; ./prog linger; ./prog")
    sampled = 0
    for segment in space.path.glob("raw.bin.0*"):
        starts = [
            (piece["role"], piece["name"]) for piece in records(space, segment, "file") if not piece["offset"]
        ]
        assert len(starts) == len(set(starts))
        if len(records(space, segment, "sample")) > 20:
            sampled += 1
            assert any(name.startswith("abcd-") for _, name in starts)
    assert sampled >= 2


@pytest.mark.plain_build
def test_a_perf_data_file_is_packed(space):
    need("perf")
    need_perf_events()
    space.build(BUILD_PROGRAM)
    space.run(
        *"perf record -q --no-bpf-event -e cpu-clock -F 999 --call-graph dwarf -o perf.data ./prog".split()
    )
    space.analyze("perf.data")
    expected = space.open().rows(ALL_FRAMES)
    space.analyze("pack", "perf.data", "-o", "bundle")
    assert any(frame[3] == "middle" for frame in expected)
    assert frames_without_files(space, "bundle") == expected


def test_pack_says_what_it_lacks_and_adds_nothing_twice(space):
    space.build(BUILD_PROGRAM)
    space.record("--no-cache", "./prog")
    (space / "kept").mkdir()
    (space / "prog").rename(space / "kept/prog")
    assert (
        "prog is not in the bundle"
        in space.analyze("pack", "--strict", "raw.bin", "-o", "one", status=3).stderr
    )
    space.analyze("pack", "--strict", "--debug-dir", "kept", "./one", "-o", "two")
    again = space.analyze("pack", "--strict", "./two", "-o", "-", text=False).stdout
    assert again == (space / "two").read_bytes()
    assert leaves(space, "./two")["leaf"] > 20
    assert (space / "two").stat().st_mode & 0o777 == 0o600


def test_pack_leaves_the_output_alone_on_bad_input(space):
    (space / "notes.txt").write_text("no recording")
    (space / "bundle").write_text("earlier")
    assert "notes.txt" in space.analyze("pack", "notes.txt", "-o", "bundle", "--force", status=1).stderr
    assert "-o" in space.analyze("pack", "notes.txt", status=2).stderr
    assert (space / "bundle").read_text() == "earlier"


def test_kernel_names_outlast_a_killed_recorder(space):
    need_root()
    script = "dd if=/dev/zero of=/dev/null bs=1M count=2000 2>&-; echo done; read line"
    with space.start(
        space.sp_rec, "sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as recorder:
        recorder.stdout.readline()
        wait_until(
            lambda: "vfs_read" in {symbol["name"] for symbol in records(space, "raw.bin", "kernel_symbol")}
        )
        recorder.kill()
    names = [symbol["start"] for symbol in records(space, "raw.bin", "kernel_symbol")]
    assert len(names) == len(set(names)) < 2000
