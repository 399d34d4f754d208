"""Copies the shards that cells wrote to stores of their own into the store that keeps the history."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from gpuconform.store.files import Row, Store, origin_name
from gpuconform.store.scan import Scanner


def gather(folder: Path, store: Store, run_id: str) -> Iterator[str]:
    """From every store at or below `folder`. It yields a sentence for each file that it cannot read."""
    present = {origin_name(row): row for row in Scanner(store).read("runs", run_id).to_pylist()}
    for source in (Store(runs.parent) for runs in sorted(folder.glob("**/runs"))):
        scanner = Scanner(source)
        # The store itself may lie below the folder, and has nothing to add.
        for shard in scanner.read("runs", run_id).to_pylist() if source.root != store.root else []:
            if not present.get(origin_name(shard), {}).get("finished"):
                _copy(shard, source, store)
                present[origin_name(shard)] = shard
        yield from (f"{source.path(path)} is unreadable: {why}" for path, why in scanner.damaged.items())


def discard(shard: Row, store: Store) -> None:
    """Its row in `runs` goes first, so that what a kill leaves is lost, and never passes for whole."""
    for path in reversed(_files(shard, store)):
        store.delete(path)


def _copy(shard: Row, source: Store, store: Store) -> None:
    """In place of an earlier attempt, if there is one."""
    discard(shard, store)
    for path in _files(shard, source):
        store.write_bytes(store.path(posixpath.relpath(path, source.root)), source.read_bytes(path))


def _files(shard: Row, store: Store) -> list[str]:
    """That of `runs` is the last."""
    run_id, name = shard["run_id"], origin_name(shard)
    whole = (store.path(dataset, run_id, f"{name}.parquet") for dataset in ("findings", "runs"))
    results = store.parquet_files(store.path("results", run_id, name))
    return results + [path for path in whole if store.filesystem.get_file_info(path).is_file]
