"""With the oldest SQLite that the build accepts, which tests/set-up installs."""

import gzip
import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ROOT, cannot_run
from test_append import Recording, build, every_row

pytestmark = pytest.mark.plain_build

PREFIX = Path(os.environ.get("SP_TOOLS", BUILD / "tools")) / "oldest-sqlite"
OLDEST = re.search(r"sqlite3>=([\d.]+)", (ROOT / "CMakeLists.txt").read_text())[1]
FIXTURES = ROOT / "tests" / "fixtures" / "v1"


@pytest.fixture
def oldest(space):
    if not (PREFIX / "lib" / "libsqlite3.so.0").exists():
        cannot_run(f"needs SQLite {OLDEST} from conda-forge")
    return {"LD_PRELOAD": str(PREFIX / "lib" / "libsqlite3.so.0")}


def test_every_answer_is_the_same(space, oldest):
    space.build("gcc -O2 -g -pthread $SRC/three_to_one.c -o threads")
    space.record("./threads")
    commands = [
        ["raw.bin", FIXTURES / "crafted.spool", "--db", "new.sqlite", "--force", "--json", "-"],
        ["export", "old.sqlite", "--format", "json"],
        ["raw.bin", "--db", "old.sqlite", "--append", "--json", "-"],
        ["info", "old.sqlite"],
        ["top", "new.sqlite", "--run", "1", "--by", "line", "--where", "weight > 0"],
        ["tree", "raw.bin"],
        ["diff", "raw.bin", "old.sqlite"],
        *(["query", "old.sqlite", "-f", path] for path in (ROOT / "examples" / "queries").glob("*.sql")),
    ]
    answers = []
    for env in ({}, oldest):
        (space / "old.sqlite").write_bytes(gzip.decompress((FIXTURES / "prof.sqlite.gz").read_bytes()))
        answers.append([space.analyze(*command, env=env).stdout for command in commands])
    for command, usual, old in zip(commands, *answers, strict=True):
        assert old == usual, command
    assert f"{OLDEST}." in space.analyze("query", "new.sqlite", "SELECT sqlite_version()", env=oldest).stdout
    assert "syntax error" in space.analyze("query", "new.sqlite", "SELEC", env=oldest, status=1).stderr


def test_its_shell_reads_every_view(space, oldest):
    space.analyze(FIXTURES / "recorded.spool", FIXTURES / "crafted.spool")
    database = space.open()
    for view in database.column("SELECT name FROM sqlite_master WHERE type = 'view'"):
        shown = space.run(PREFIX / "bin" / "sqlite3", "prof.sqlite", f"SELECT * FROM {view}").stdout
        assert len(shown.splitlines()) == database.value(f"SELECT count(*) FROM {view}")


def test_a_spool_that_has_grown_is_taken_out_and_read_again(space, oldest):
    recording = Recording(0)
    expected = every_row(build(space, recording.whole[:2]))
    space.environment.update(oldest)
    assert every_row(build(space, [recording.whole[0], recording.cut[1]], [recording.whole[1]])) == expected
