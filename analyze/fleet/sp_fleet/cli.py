"""The command line. It imports Spark only once the arguments are good, so --help works without it."""

import argparse
import importlib.util
import os
import re
import signal
import sys
from pathlib import Path

from . import FleetError
from .output import FORMATS, notice

INSTALLING_SPARK = (
    "Install Java 17 and Spark 4 with `pip install 'pyspark[sql]'` or "
    "`micromamba install -c conda-forge pyspark`, or start sp-fleet.py with spark-submit"
)
EXIT_ERROR = 1


def grouping(text: str) -> str:
    if not re.fullmatch(r"host|day|process|label:.+", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not host, day, process or label:KEY")
    return text


def row_count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of rows")
    return int(text)


def make_parser(version: str, programs: Path) -> argparse.ArgumentParser:
    """`programs` is the directory that has sp-analyze."""
    parser = argparse.ArgumentParser(
        prog="sp-fleet",
        description="Analyze the recordings of many hosts on Apache Spark, and query them.",
        epilog="Exit status: 0, also if some files could not be read; 1 for an error, with nothing "
        "changed; 2 for wrong usage; 3 if --strict failed.",
    )
    parser.add_argument("--version", action="version", version=f"sp-fleet {version}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="SUBCOMMAND")

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.add_argument("--master", metavar="URL", help="Spark's master (default: an embedded Spark)")
        command.add_argument(
            "--conf", metavar="KEY=VALUE", action="append", default=[], help="a setting of Spark's"
        )
        return command

    ingest = add_command("ingest", "analyze new and grown recordings, and add them to a directory")
    ingest.add_argument("inputs", nargs="+", metavar="INPUT", help="a file, a directory, a glob or a URL")
    ingest.add_argument("--into", dest="directory", metavar="DIR", required=True, help="the tables' place")
    ingest.add_argument(
        "--debug-dir", metavar="DIR", action="append", default=[], help="binaries, on each executor"
    )
    ingest.add_argument("--debuginfod", action="store_true", help="fetch binaries from DEBUGINFOD_URLS")
    ingest.add_argument("--analyzer", metavar="FILE", help="the executors' sp-analyze")
    ingest.add_argument("--command-lines", action="store_true", help="store commands with their arguments")
    ingest.set_defaults(programs=programs)
    ingest.add_argument("--strict", action="store_true", help="exit with 3 if a file is damaged or unread")

    top = add_command("top", "the functions that cost most")
    sql = add_command("sql", "run Spark SQL over the views")
    folded = add_command("folded", "write folded stacks, for sp-analyze or another viewer")
    for command in (top, sql, folded):
        command.add_argument("directory", metavar="DIR", help="what ingest wrote")
    for command in (top, folded):
        command.add_argument("--where", metavar="SQL", help="a condition on the view samples")
        command.add_argument("--event", metavar="NAME", help="default: cpu, or the only one")
    for command in (top, sql):
        command.add_argument(
            "--format",
            choices=FORMATS,
            metavar="FORMAT",
            default="table",
            help="table (default), csv or json",
        )

    split = top.add_mutually_exclusive_group()
    split.add_argument(
        "--by", type=grouping, metavar="GROUP", help="a list for each host, day, process or label:KEY"
    )
    split.add_argument(
        "--compare", nargs=3, metavar=("KEY", "BEFORE", "AFTER"), help="compare two values of a label"
    )
    top.add_argument(
        "--sort", choices=("self", "total"), metavar="COST", default="self", help="self (default) or total"
    )
    top.add_argument(
        "-n", "--limit", type=row_count, metavar="N", default=20, help="rows in a list (default: 20; 0: all)"
    )
    sql.add_argument("statement", metavar="SQL")
    folded.add_argument("-o", "--output", metavar="FILE", default="-", help="default: standard output")
    return parser


def run(arguments: argparse.Namespace) -> int:
    for package in ("pyspark", "pyarrow", "pandas"):
        if not importlib.util.find_spec(package):
            raise FleetError(f"{sys.executable} has no {package}. {INSTALLING_SPARK}")
    from .commands import run_command
    from .session import spark_session

    settings = dict(setting.split("=", 1) for setting in arguments.conf)
    with spark_session(arguments.master, settings, is_ingest=arguments.command == "ingest") as spark:
        return run_command(spark, arguments)


def main(version: str, programs: Path) -> int:
    parser = make_parser(version, programs)
    arguments = parser.parse_args()
    if any("=" not in setting for setting in arguments.conf):
        parser.error("--conf takes KEY=VALUE")
    try:
        status = run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader has seen enough. Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (FleetError, OSError) as error:
        for line in str(error).splitlines():
            notice(line)
        return EXIT_ERROR
