"""What an output of sp-analyze may replace, and who may read it."""

import gzip
import os
import shutil
import stat

import pytest
from harness import NOBODY, ROOT, need_root

FORMATS = ["html", "svg", "speedscope", "firefox", "json", "jsonl", "folded", "pprof", "callgrind"]
STRANGERS = [
    b"my notes\n",
    b'{"version":1,\n"name":"package"}\n',
    b"<!doctype html>\n<title>Home</title>\n",
    b'<?xml version="1.0"?>\n<svg xmlns="http://www.w3.org/2000/svg"/>\n',
    b"PERFILE2" + bytes(96),
    gzip.compress(b"an archive"),
]
WRITERS = {
    "db": ["raw.bin", "--db", "out"],
    "json": ["raw.bin", "--json", "out"],
    "pack": ["pack", "raw.bin", "-o", "out"],
    "jsonl": ["export", "raw.bin", "--format", "jsonl", "-o", "out"],
    "page": ["export", "raw.bin", "--format", "html", "--command-lines", "-o", "out"],
}


@pytest.fixture(autouse=True)
def spools(space):
    usual = os.umask(0o022)
    for name, fixture in (("raw.bin", "recorded.spool"), ("other.bin", "crafted.spool")):
        shutil.copy(ROOT / "tests" / "fixtures" / "v1" / fixture, space / name)
        (space / name).chmod(0o600)
    yield
    os.umask(usual)


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def check_refused(space, command, name, content):
    (space / name).write_bytes(content)
    assert "--force" in space.analyze(*command, status=1).stderr, (command, content[:40])
    assert (space / name).read_bytes() == content


def test_an_export_replaces_only_its_own_format(space):
    space.analyze("raw.bin")
    commands = {name: ["export", "prof.sqlite", "--format", name, "-o", "out"] for name in FORMATS}
    made = {name: space.analyze(*commands[name][:-2], text=False).stdout for name in FORMATS}
    for name, command in commands.items():
        for content in [*(made[other] for other in FORMATS if other != name), *STRANGERS]:
            check_refused(space, command, "out", content)
        space.analyze(*command, "--force")
        space.analyze(*command)
        assert (space / "out").read_bytes() == made[name]


@pytest.mark.parametrize("writer", WRITERS)
def test_no_output_replaces_a_file_of_another_kind(space, writer):
    space.analyze("raw.bin")
    ours = {"db": (space / "prof.sqlite").read_bytes(), "pack": (space / "other.bin").read_bytes()}
    for content in [*(ours[kind] for kind in ours if kind != writer), *STRANGERS]:
        check_refused(space, WRITERS[writer], "out", content)
    space.analyze(*WRITERS[writer], "--force")
    assert (space / "out").read_bytes() != STRANGERS[-1]
    (space / "out").write_bytes(b"")
    space.analyze(*WRITERS[writer])
    assert (space / "out").stat().st_size


@pytest.mark.parametrize("writer", ["db", "pack"])
def test_a_backup_replaces_only_an_earlier_backup(space, writer):
    for _ in range(3):
        space.analyze(*WRITERS[writer])
    earlier = (space / "out").read_bytes()
    check_refused(space, WRITERS[writer], "out.old", b"my notes")
    space.analyze(*WRITERS[writer], "--force")
    assert (space / "out.old").read_bytes() == earlier

    shutil.copy(space / "raw.bin", space / "out.old")
    command = [word.replace("raw.bin", "out.old") for word in WRITERS[writer]]
    assert "is an input" in space.analyze(*command, "--force", status=1).stderr
    assert (space / "out.old").read_bytes() == (space / "raw.bin").read_bytes()


@pytest.mark.parametrize("writer", WRITERS)
def test_a_new_file_is_no_more_readable_than_its_input(space, writer):
    for given, expected in ((0o600, 0o600), (0o640, 0o600), (0o644, 0o600 if writer == "pack" else 0o644)):
        (space / "raw.bin").chmod(given)
        space.analyze(*WRITERS[writer])
        assert mode_of(space / "out") == expected
        (space / "out").unlink()
    piped = [word.replace("raw.bin", "-") for word in WRITERS[writer]]
    space.analyze(*piped, input=(space / "raw.bin").read_bytes(), text=False)
    assert mode_of(space / "out") == 0o600


def test_one_private_input_is_enough_and_a_picture_is_for_everyone(space):
    (space / "raw.bin").chmod(0o644)
    space.analyze("raw.bin", "other.bin")
    space.analyze("export", "prof.sqlite", "-o", "prof.svg")
    space.analyze("raw.bin", "--append", "--json", "prof.json")
    assert [mode_of(space / f"prof.{kind}") for kind in ("sqlite", "json", "svg")] == [0o600, 0o600, 0o644]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("mode", [0o400, 0o660, 0o644])
def test_a_replaced_file_keeps_its_mode_and_owner(space, writer, mode):
    need_root()
    space.analyze(*WRITERS[writer])
    os.chown(space / "out", NOBODY, NOBODY)
    (space / "out").chmod(mode)
    assert ("anyone may read" in space.analyze(*WRITERS[writer]).stderr) == (mode == 0o644)
    status = (space / "out").stat()
    assert (mode_of(space / "out"), status.st_uid, status.st_gid) == (mode, NOBODY, NOBODY)


def test_a_group_that_cannot_be_kept_passes_on_nothing(space):
    need_root()
    space.become_ordinary_user()
    (space / "out").touch(0o640)
    space.analyze(*WRITERS["json"])
    assert mode_of(space / "out") == 0o600


def test_a_strangers_file_in_a_shared_directory_passes_on_nothing(space):
    need_root()
    space.path.chmod(0o1777)
    (space / "out").touch()
    os.chown(space / "out", NOBODY, NOBODY)
    space.analyze(*WRITERS["db"])
    assert (mode_of(space / "out"), (space / "out").stat().st_uid) == (0o600, 0)


@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o664, 0o660), (0o640, 0o640)])
def test_a_private_spool_is_not_appended_for_everyone_to_read(space, before, after):
    space.analyze("raw.bin")
    (space / "prof.sqlite").chmod(before)
    space.analyze("absent.bin", "--append", status=1)
    assert mode_of(space / "prof.sqlite") == before
    assert ("no longer readable" in space.analyze("other.bin", "--append").stderr) == (before != after)
    assert mode_of(space / "prof.sqlite") == after
