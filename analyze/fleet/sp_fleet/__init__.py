"""sp-fleet: the profiles of many hosts, as Parquet tables on Spark.

The driver runs cli, session, store, inputs, ingest, top, folded and output. The executors run
analysis, extract and keys. The two sides share tables.
"""


class FleetError(Exception):
    """A failure whose message is all that the user needs."""
