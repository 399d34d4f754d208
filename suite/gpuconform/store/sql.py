"""SQL over tables that are already read. DuckDB itself touches no file and no network."""

import functools
from collections.abc import Mapping

import duckdb
import pyarrow as pa

from gpuconform.core.status import Status

FAILING_STATUSES = [status.value for status in Status if status.fails]


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    off = ("autoinstall_known_extensions", "autoload_known_extensions", "enable_external_access")
    return duckdb.connect(config=dict.fromkeys(off, False))


def query(sql: str, parameters: Mapping[str, object] | None = None, /, **tables: pa.Table) -> pa.Table:
    """Every value goes in `parameters`, and is `$name` in the text."""
    with _database().cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        return pa.table(cursor.sql(sql, params=parameters))
