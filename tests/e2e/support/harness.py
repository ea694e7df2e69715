"""What the end-to-end tests share: the programs under test, and a directory to use them in."""

import os
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("SP_BUILD", ROOT / "build")).resolve()
SP_REC = BUILD / "bin" / "sp-rec"
SP_ANALYZE = BUILD / "bin" / "sp-analyze"
PROGRAMS = ROOT / "tests" / "programs"
NOBODY = 65534


def cannot_run(reason):
    """Skips the test, except in CI, where everything must run."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"cannot run: {reason}")
    pytest.skip(reason)


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        cannot_run(f"needs {' '.join(missing)}")


def need_root():
    if os.geteuid() != 0:
        cannot_run("needs root")


def need_perf_events():
    if os.geteuid() != 0 and int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        cannot_run("perf events are refused to this user")


class Workspace:
    """A scratch directory. What runs in it inherits no environment, as recordings hold memory."""

    def __init__(self, path):
        self.path = path
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(path), "LC_ALL": "C.UTF-8"}
        self.user = None
        self.sp_rec, self.sp_analyze = SP_REC, SP_ANALYZE

    def __truediv__(self, name):
        return self.path / name

    def become_ordinary_user(self):
        """Runs later commands without privilege, from a copy of the programs that this user can reach."""
        if os.geteuid() != 0:
            return
        shutil.copytree(BUILD / "bin", self / "installed" / "bin")
        self.sp_rec, self.sp_analyze = self / "installed/bin/sp-rec", self / "installed/bin/sp-analyze"
        self.environment["PATH"] = "/usr/local/bin:/usr/bin:/bin"
        for path in [self.path, *self.path.rglob("*")]:
            os.lchown(path, NOBODY, NOBODY)
        self.user = NOBODY

    def start(self, *command, env=None, **options):
        if self.user is not None:
            options = {"user": self.user, "group": self.user, "extra_groups": [], **options}
        environment = {**self.environment, **(env or {})}
        return subprocess.Popen([*map(os.fspath, command)], cwd=self.path, env=environment, **options)

    def run(self, *command, status=0, input=None, timeout=180, **options):
        """Checks the exit status unless `status` is None. Output is text unless text=False."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults["stdin"] = subprocess.DEVNULL if input is None else subprocess.PIPE
        if options.get("text", True):
            defaults["errors"] = "backslashreplace"
        with self.start(*command, **{**defaults, **options}) as process:
            try:
                stdout, stderr = process.communicate(input, timeout)
            finally:
                process.kill()
        assert status in (None, process.returncode), f"{command} exited {process.returncode}: {stderr}"
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def build(self, script):
        """Runs shell commands in the caller's environment, with $SRC as tests/programs."""
        self.run("sh", "-ec", script, env={**os.environ, "SRC": str(PROGRAMS)}, user=None, group=None)

    def record(self, *arguments, **options):
        need_perf_events()
        return self.run(self.sp_rec, *arguments, **options)

    def analyze(self, *arguments, **options):
        return self.run(self.sp_analyze, *arguments, **options)

    def open(self, name="prof.sqlite"):
        return Database(self / name)

    def profile(self, *arguments, **options):
        """Records, analyzes, and opens the database."""
        self.record(*arguments, **options)
        self.analyze("raw.bin")
        return self.open()


class Database:
    def __init__(self, path):
        self.connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)

    def rows(self, sql, *parameters):
        return self.connection.execute(sql, parameters).fetchall()

    def column(self, sql, *parameters):
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql, *parameters):
        ((value,),) = self.rows(sql, *parameters)
        return value

    def user_stacks(self, event="cpu"):
        """(user frames from the root, joined by semicolons; unwind) for each sample."""
        frames = {}
        for stack_id, function in self.rows(
            "SELECT stack_id, function FROM stack_frames WHERE kind <> 'kernel' ORDER BY stack_id, depth DESC"
        ):
            frames.setdefault(stack_id, []).append(function)
        # On a busy machine some time goes unsampled. Its rows are not samples, and have no stack.
        samples = self.rows(
            "SELECT stack_id, unwind FROM samples WHERE event = ? AND unwind <> 'unsampled'", event
        )
        return [(";".join(frames.get(stack_id, [])), unwind) for stack_id, unwind in samples]
