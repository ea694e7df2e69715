"""sp-fleet: the profiles of many hosts, as Parquet tables on Spark.

The driver runs cli, session, store, inputs, ingest, readings, top, folded and output. The executors run
analysis, extract, keys and content. Both have a part in mounted and remote, which move an ingest's rows.
"""


class FleetError(Exception):
    """A failure whose message is all that the user needs."""
