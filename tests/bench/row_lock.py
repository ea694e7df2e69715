#!/usr/bin/env python3
"""The example of docs/waits.md: PostgreSQL's backends contend for one row, and `waits` says so.

Run it as root. It fails unless the report names the lock wait and the commit that ends it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import SP_ANALYZE, SP_REC
from service_cost import loaded_server, next_second


def main():
    if os.geteuid() != 0:
        sys.exit("row_lock.py must run as root")
    with tempfile.TemporaryDirectory(prefix="spoolprof-row-lock-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        here = {"cwd": directory, "env": {"HOME": name, "COLUMNS": "110"}}
        # At scale 1, every transaction updates the one row of pgbench_branches.
        with loaded_server(directory / "postgres", scale=1, load="-c 8", fsync=True) as (server, load):
            next_second(load)
            subprocess.run([SP_REC, "--off-cpu", "-p", str(server), "-d", "5"], check=True, **here)
        report = subprocess.check_output([SP_ANALYZE, "waits", "raw.bin", *sys.argv[1:]], text=True, **here)
    print(report)
    if "ProcSleep" not in report or "CommitTransactionCommand" not in report:
        sys.exit("the report does not name the lock wait and the commit")


if __name__ == "__main__":
    main()
