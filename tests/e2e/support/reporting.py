"""What the tests of the reports share."""

import csv
import fcntl
import io
import json
import os
import pty
import struct
import termios

HOSTILE_NAMES = [
    "</script><b>",
    'say "hi", then; go',
    "two\nlines\r",
    "\x1b[2J\x1b]0;title\x07",
    "\x9b31m\u202eesrever",
    "=cmd|' /C calc'!A0",
    "@SUM(1)",
    "`tick` | *bar* \\|",
    "%s%n",
]


def json_of(space, *arguments, **options):
    return json.loads(space.analyze(*arguments, "--format", "json", **options).stdout)


def csv_of(space, *arguments, **options):
    text = space.analyze(*arguments, "--format", "csv", text=False, **options).stdout.decode()
    return list(csv.DictReader(io.StringIO(text, newline="")))


def pick(rows, *keys):
    return [tuple(row[key] for key in keys) for row in rows]


def words_of(text):
    """Each line, with its runs of spaces made single."""
    return [" ".join(line.split()) for line in text.splitlines()]


def on_terminal(space, *arguments, columns, env=None):
    """What sp-analyze writes to a terminal of that width."""
    controller, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    written = b""
    with space.start(space.sp_analyze, *arguments, stdout=terminal, env=env) as process:
        os.close(terminal)
        try:
            while chunk := os.read(controller, 65536):
                written += chunk
        except OSError:  # Linux's way of saying that the other end was closed
            pass
    os.close(controller)
    assert process.returncode == 0
    return written.decode().replace("\r\n", "\n")
