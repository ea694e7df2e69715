"""Runs a subcommand in a session that has been started."""

import os
from argparse import Namespace

from pyspark.sql import SparkSession

from . import FleetError
from .analysis import Analyzer
from .folded import check_replaceable, write_folded
from .ingest import ingest
from .output import print_rows
from .selection import select
from .store import Store
from .top import print_comparison, print_top

EXIT_CHECK_FAILED = 3


def run_ingest(spark: SparkSession, arguments: Namespace) -> int:
    options = [f"--debug-dir={os.path.abspath(directory)}" for directory in arguments.debug_dir]
    environment = {}
    if arguments.debuginfod:
        if not os.environ.get("DEBUGINFOD_URLS"):
            raise FleetError("--debuginfod needs the servers in DEBUGINFOD_URLS")
        options.append("--debuginfod")
        environment["DEBUGINFOD_URLS"] = os.environ["DEBUGINFOD_URLS"]
    programs = [str(arguments.programs / "sp-analyze"), "sp-analyze"]
    if arguments.analyzer:
        programs = [arguments.analyzer, os.path.abspath(arguments.analyzer)]
    analyzer = Analyzer(programs, options, environment, arguments.command_lines)
    faulty_files = ingest(spark, arguments.inputs, arguments.directory, analyzer)
    return EXIT_CHECK_FAILED if arguments.strict and faulty_files else 0


def run_command(spark: SparkSession, arguments: Namespace) -> int:
    """Returns the exit status."""
    if arguments.command == "ingest":
        return run_ingest(spark, arguments)
    store = Store(spark, arguments.directory)
    if arguments.command == "sql":
        store.create_views(arguments.statement)
        result = spark.sql(arguments.statement)
        print_rows(result.columns, result.toLocalIterator(), arguments.format)
        return 0
    store.create_views(f"samples functions stacks {arguments.where or ''}")
    if arguments.command == "folded":
        check_replaceable(arguments.output)
        write_folded(select(spark, arguments.where, arguments.event), arguments.output)
    elif arguments.compare:
        selection = select(spark, arguments.where, arguments.event, f"label:{arguments.compare[0]}")
        print_comparison(selection, arguments)
    else:
        print_top(select(spark, arguments.where, arguments.event, arguments.by), arguments)
    return 0
