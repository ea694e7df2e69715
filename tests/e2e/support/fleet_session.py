"""Runs many sp-fleet commands in one Spark session, as starting one takes longer than a command.

It is run by a Python that has pyspark, with the archive of sp-fleet, the directory of sp-analyze, a
master and settings. It reads a JSON array of arguments from each line, and answers with a line.
"""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path


def serve(archive, programs, master, *settings):
    sys.path.insert(0, archive)
    from sp_fleet import FleetError
    from sp_fleet.cli import make_parser
    from sp_fleet.commands import run_command
    from sp_fleet.session import spark_errors, spark_session

    with spark_session(master, dict(setting.split("=", 1) for setting in settings)) as spark:
        for line in sys.stdin:
            with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
                try:
                    with spark_errors():
                        status = run_command(
                            spark, make_parser("", Path(programs)).parse_args(json.loads(line))
                        )
                except FleetError as error:
                    print(error, file=sys.stderr)
                    status = 1
            spark.catalog.clearCache()
            spark._jsparkSession.sessionState().catalog().clearTempTables()
            print(json.dumps([status, out.getvalue(), err.getvalue()]), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
