"""sp-rec replaces only spools, and never one that another recorder is writing."""

import contextlib
import os

import pytest
from harness import need_root
from recording import await_ready, exit_status, order, recorder, records, soon

WAIT = ("sh", "-c", "echo ready; read x")


def is_whole(space, spool="raw.bin"):
    return records(space, spool=spool)[-1]["type"] == "end"


def contents(space):
    return {path.name: path.read_bytes() for path in space.path.iterdir() if path.is_file()}


def test_an_earlier_spool_moves_only_once_the_command_has_started(space):
    space.record("--no-cache", "true")
    earlier = contents(space)
    space.record("--no-cache", "./none", status=127)
    assert contents(space) == earlier
    (space / "raw.bin").chmod(0o400)
    assert space.record("-q", "true").stderr == ""
    assert (space / "raw.bin.old").read_bytes() == earlier["raw.bin"]
    assert is_whole(space)


@pytest.mark.parametrize("name", ["raw.bin", "raw.bin.old"])
@pytest.mark.parametrize("data", [b"\x89", b"notes that matter\n"])
def test_a_file_of_another_kind_goes_only_by_force(space, name, data):
    space.record("true")
    (space / name).write_bytes(data)
    before = contents(space)
    message = space.record("touch", "ran", status=125).stderr
    assert f"will not replace {name}, which is not a spool" in message
    assert contents(space) == before
    space.record("--force", "true")
    assert is_whole(space)
    assert (space / "raw.bin.old").read_bytes() == before["raw.bin"]


def test_an_empty_file_is_replaced_and_pushes_out_nothing(space):
    (space / "raw.bin").touch(0o644)
    (space / "raw.bin.old").write_text("notes")
    space.record("true")
    assert is_whole(space)
    assert (space / "raw.bin").stat().st_mode & 0o777 == 0o600
    assert (space / "raw.bin.old").read_text() == "notes"


@pytest.mark.parametrize("output", ["link", "/dev/fd/3"])
def test_another_name_of_a_file_is_no_way_round(space, output):
    (space / "notes").write_text("precious")
    (space / "link").symlink_to("notes")
    result = space.run("sh", "-c", '"$0" -o "$1" true 3>>notes', space.sp_rec, output, status=125)
    assert "not a spool" in result.stderr
    assert (space / "notes").read_text() == "precious"


def test_a_file_that_cannot_be_read_is_not_taken_for_a_spool(space):
    need_root()
    space.become_ordinary_user()
    (space / "raw.bin").write_text("root's")
    (space / "raw.bin").chmod(0o600)
    assert "cannot be read" in space.record("true", status=125).stderr
    assert (space / "raw.bin").read_text() == "root's"


def test_keep_removes_no_other_kind_even_by_force(space):
    (space / "raw.bin.000001").write_text("notes")
    space.record("--force", "--no-cache", "--rotate", "0.1", "--keep", "1", "sleep", "0.35")
    notes, newest = sorted(os.listdir(space.path))
    assert (space / notes).read_text() == "notes"
    assert is_whole(space, newest)


@pytest.mark.parametrize("options", [(), ("--rotate", "0.1", "--keep", "1")], ids=["single", "series"])
def test_a_second_recorder_is_refused(space, options):
    with recorder(space, *options, *WAIT) as first:
        await_ready(first)
        second = space.record("--force", *options, "touch", "ran", status=125)
        assert "another sp-rec is writing raw.bin" in second.stderr
        order(first)
        assert exit_status(first) == 0
    (spool,) = contents(space)
    assert is_whole(space, spool)


def test_a_backup_does_not_replace_a_running_recording(space):
    space.record("true")
    with recorder(space, "-o", "raw.bin.old", *WAIT) as first:
        await_ready(first)
        assert "another sp-rec is writing raw.bin.old" in space.record("true", status=125).stderr


def test_of_recorders_that_start_together_one_has_the_name(space):
    space.record("true")
    earlier = (space / "raw.bin").read_bytes()
    with contextlib.ExitStack() as stack:
        rivals = [stack.enter_context(recorder(space, *WAIT)) for _ in range(5)]
        soon(lambda: [rival.poll() for rival in rivals].count(125) == 4)
        (winner,) = (rival for rival in rivals if rival.poll() is None)
        order(winner)
        assert exit_status(winner) == 0
    assert is_whole(space)
    assert (space / "raw.bin.old").read_bytes() == earlier
