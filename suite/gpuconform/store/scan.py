"""Reads a dataset's pieces into one table, leaving out and naming those that cannot be read."""

import functools
import posixpath
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from gpuconform.core.errors import one_line
from gpuconform.store import upgrade
from gpuconform.store.files import Row, Store
from gpuconform.store.parts import Part
from gpuconform.store.schema import SCHEMAS

Kept = dict[str, tuple[object, pa.Table]]
"""Small pieces, and the datasets made of them, by path, each with the sizes and times that its files had."""

# An object store answers slowly, but many at once.
_REMOTE_THREADS, _LOCAL_THREADS = 32, 2
_ENCODED = pa.dictionary(pa.int32(), pa.string())


class Scanner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.damaged: dict[str, str] = {}
        """Why each piece was left out, by its path within the store."""

    def read(
        self,
        dataset: str,
        run_id: str | None = None,
        columns: Sequence[str] | None = None,
        where: Mapping[str, object] | None = None,
    ) -> pa.Table:
        """`where` gives the values that columns must have."""
        schema = _schema(dataset, columns)
        return self._join(dataset, run_id, schema, lambda path: self._piece(path, schema, where or {}))

    def results_of(self, part: Part, run: Sequence[Part], columns: Sequence[str], **equal: str) -> pa.Table:
        """Its text columns are dictionary-encoded, which is four times as quick to read."""
        fields = _schema("results", columns)
        schema = pa.schema(f.with_type(_ENCODED) if f.type == pa.string() else f for f in fields)
        # A file's folder tells which of the run's parts it is of. In any other folder, its rows do.
        owners = {folder: owner for owner in run for folder in owner.folders}
        nothing = schema.empty_table()

        def piece(path: str) -> pa.Table:
            owner = owners.get(posixpath.basename(posixpath.dirname(path)))
            if owner is None:
                return self._piece(path, schema, part.origin | equal)
            return self._piece(path, schema, equal) if owner is part else nothing

        return self._join("results", part.run_id, schema, piece)

    def rows(
        self, dataset: str, run_id: str | None = None, columns: Sequence[str] = (), /, **equal: object
    ) -> list[Row]:
        return list(self.read(dataset, run_id, columns and [*columns, *equal], equal).to_pylist())

    def stamps(self, dataset: str) -> dict[str, tuple[int, int]]:
        """The size and time of each file, by its path."""
        selector = fs.FileSelector(self._store.path(dataset), allow_not_found=True, recursive=True)
        with self._store.failing_to("read"):
            return {f.path: (f.size, f.mtime_ns) for f in self._store.filesystem.get_file_info(selector)}

    def read_changed(self, dataset: str, columns: Sequence[str] | None, kept: Kept) -> pa.Table:
        """The whole dataset, opening only the files that `kept` does not have as they now are."""
        schema = _schema(dataset, columns)
        whole, stamps = self._store.path(dataset), self.stamps(dataset)

        def piece(path: str) -> pa.Table:
            if path not in kept or kept[path][0] != stamps.get(path, ()):
                kept[path] = stamps.get(path), self._piece(path, schema, {})
            return kept[path][1]

        if whole in kept and kept[whole][0] == stamps:
            return kept[whole][1]
        table = self._join(dataset, None, schema, piece).combine_chunks()
        # With damage it is joined anew for each reader, which has to name the damaged files.
        if not any(path.startswith(f"{dataset}/") for path in self.damaged):
            kept[whole] = stamps, table
        return table

    def _join(
        self, dataset: str, run_id: str | None, schema: pa.Schema, piece: Callable[[str], pa.Table]
    ) -> pa.Table:
        def if_sound(path: str) -> pa.Table:
            try:
                return piece(path)
            except (OSError, ValueError, KeyError, pa.ArrowException) as error:
                self.damaged[path.removeprefix(self._store.root).lstrip("/")] = one_line(error, 200)
                return schema.empty_table()

        threads = _LOCAL_THREADS if self._store.is_local else _REMOTE_THREADS
        with self._store.failing_to("read"), ThreadPoolExecutor(threads) as pool:
            pieces = pool.map(if_sound, self._store.pieces(dataset, run_id))
            return pa.concat_tables([schema.empty_table(), *pieces])

    def _piece(self, path: str, schema: pa.Schema, where: Mapping[str, object]) -> pa.Table:
        with self._store.filesystem.open_input_file(path) as source:
            metadata = pq.read_metadata(source)
            if "run_id" not in (stored := metadata.schema.names):
                raise ValueError("it is not a file of this store")
            file = pq.ParquetFile(
                source,
                metadata=metadata,
                read_dictionary=[f.name for f in schema if f.type == _ENCODED and f.name in stored],
                pre_buffer=not self._store.is_local,
                page_checksum_verification=True,
            )
            # The other columns may be large, as evidence is.
            wanted = _equal(file.read(list(where), use_threads=False), where) if where else None
            if where and not pc.any(wanted).as_py():
                return schema.empty_table()
            table = file.read(schema.names, use_threads=False)
            for column, basis in upgrade.SOURCES.items():
                if column in schema.names and column not in table.column_names:
                    table = table.append_column(column, upgrade.derived(column, file.read([basis])[basis]))
        table.validate(full=True)
        if table.schema != schema:
            # An older file lacks the columns that came later.
            table = pa.concat_tables([schema.empty_table(), table], promote_options="permissive").cast(schema)
        return table.filter(wanted) if where else table


def _equal(table: pa.Table, values: Mapping[str, object]) -> pa.ChunkedArray:
    return functools.reduce(pc.and_, (pc.equal(table[name], value) for name, value in values.items()))


def _schema(dataset: str, columns: Sequence[str] | None) -> pa.Schema:
    return pa.schema(map(SCHEMAS[dataset].field, dict.fromkeys(columns or SCHEMAS[dataset].names)))
