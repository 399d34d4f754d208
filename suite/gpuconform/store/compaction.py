"""Merges the results files of each finished shard into one.

It takes no lock. Only a whole shard is ever merged, so any two compactions write the same rows.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from gpuconform.core.errors import one_line
from gpuconform.core.status import Status
from gpuconform.store.files import MERGED, Row, Store, encoded, origin_name
from gpuconform.store.scan import Scanner


@dataclass
class Compacted:
    merged_files: int = 0
    unfinished_runs: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def lines(self) -> Iterator[str]:
        yield f"merged {self.merged_files:,} results file(s)"
        yield from (f"left run {one_line(run_id)} alone: it is unfinished" for run_id in self.unfinished_runs)
        yield from self.problems


class _LeftAlone(Exception):
    """Why a shard was not merged."""


def compact(store: Store, run_id: str | None = None) -> Compacted:
    """One run, or all of them."""
    scanner, done = Scanner(store), Compacted()
    shards = scanner.read("runs", run_id).to_pylist()
    done.problems += [f"{path} is unreadable: {reason}" for path, reason in scanner.damaged.items()]
    done.unfinished_runs = sorted({shard["run_id"] for shard in shards if not shard["finished"]})
    for shard in shards:
        if shard["run_id"] not in done.unfinished_runs:
            try:
                done.merged_files += _compact_shard(store, shard)
            except FileNotFoundError:
                continue  # Another compaction has just merged it.
            except (_LeftAlone, OSError) as error:
                which = f"shard {shard['shard']} of {shard['target']} in run {shard['run_id']}"
                done.problems.append(one_line(f"left {which} alone: {error}"))
    return done


def _compact_shard(store: Store, shard: Row) -> int:
    """The number of files that it did away with."""
    folder = store.path("results", shard["run_id"], origin_name(shard))
    merged, found = posixpath.join(folder, MERGED), store.parquet_files(folder)
    if not (small := [path for path in found if path != merged]):
        return 0
    # Both kinds are there if an earlier compaction was cut short.
    table = pa.concat_tables(_read(store, path) for path in ([merged] if merged in found else small))
    if table.num_rows != (counted := sum(shard[status] or 0 for status in Status)):
        if store.parquet_files(folder) != found:
            return 0  # Another compaction is deleting them.
        raise _LeftAlone(f"its files hold {table.num_rows:,} results, but it counted {counted:,}")
    store.write_bytes(merged, encoded(table.combine_chunks()))
    for path in small:
        store.delete(path)
    return len(small)


def _read(store: Store, path: str) -> pa.Table:
    """With all of its columns, even those that a later release added."""
    data = store.read_bytes(path)
    try:
        table = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True).read()
        table.validate(full=True)
        if "trial_id" not in table.column_names:
            raise ValueError("it does not hold results")
    except (OSError, ValueError, pa.ArrowException) as error:
        raise _LeftAlone(f"{posixpath.relpath(path, store.root)} is unreadable: {error}") from None
    return table
