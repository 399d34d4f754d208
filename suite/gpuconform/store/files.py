"""Where a store is, and how its files are written so that a reader never sees half of one."""

import contextlib
import hashlib
import json
import posixpath
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from gpuconform.core.errors import BadInput, one_line
from gpuconform.store import urls
from gpuconform.store.schema import FORMAT, SCHEMAS

Row = dict[str, Any]

ORIGIN = ("run_id", "target", "environment", "shard")

_MERGED = "merged.parquet"
"""An earlier release could compact a shard's results into it, so it supersedes the rest of its folder."""
_MARKER = "gpuconform-store.json"
# pandas takes a dataset's columns from the file that sorts first, which an older release may have written.
_COLUMNS = "+columns.parquet"


def origin_name(row: Row) -> str:
    """Names a shard's files: one in `runs`, one in `findings`, and a folder in `results`."""
    origin = {column: row[column] for column in ORIGIN}
    return hashlib.blake2b(repr(origin).encode(), digest_size=6).hexdigest()


def encoded(table: pa.Table) -> pa.Buffer:
    sink, marked = pa.BufferOutputStream(), table.replace_schema_metadata({"gpuconform_format": str(FORMAT)})
    pq.write_table(marked, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue()


class Store:
    def __init__(self, location: str | Path) -> None:
        """`location` is a folder, or a URL that pyarrow has a filesystem for."""
        self.location = str(location)
        self.name = urls.public_name(self.location)
        with self.failing_to("open", ValueError, KeyError, TypeError):
            if urls.is_url(self.location):
                urls.check(self.location)
                self.filesystem, self.root = fs.FileSystem.from_uri(self.location)
            else:
                self.filesystem, self.root = (
                    fs.LocalFileSystem(),
                    Path(location).expanduser().absolute().as_posix(),
                )
            self.exists = self.filesystem.get_file_info(self.path(_MARKER)).is_file
            found = json.loads(self.read_bytes(self.path(_MARKER)))["format"] if self.exists else FORMAT
        if found != FORMAT:
            raise BadInput(
                f"the store {self.name} has format {found}; upgrade gpuconform, which reads {FORMAT}"
            )

    @contextlib.contextmanager
    def failing_to(self, verb: str, *others: type[Exception]) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, *others) as error:
            reason = one_line(urls.without_secrets(str(error), self.location))
            raise BadInput(f"cannot {verb} the store {self.name}: {reason}") from None

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, *parts: str) -> str:
        return posixpath.join(self.root, *parts)

    def create(self) -> None:
        if not self.exists:
            self.write_bytes(self.path(_MARKER), json.dumps({"format": FORMAT}).encode())
            self.exists = True
        for dataset in ("runs", "results", "findings"):
            self.write_bytes(self.path(dataset, _COLUMNS), encoded(SCHEMAS[dataset].empty_table()))

    def read_bytes(self, path: str) -> bytes:
        with self.filesystem.open_input_file(path) as file:
            return bytes(file.read())

    def write_bytes(self, path: str, data: bytes) -> None:
        """An object appears whole by itself. A local file is dot-prefixed until it is, which readers skip."""
        folder, name = posixpath.split(path)
        staged = posixpath.join(folder, f".{name}.{uuid.uuid4().hex}") if self.is_local else path
        with self.failing_to("write to"):
            if self.is_local:
                self.filesystem.create_dir(folder)
            with self.filesystem.open_output_stream(staged) as file:
                file.write(data)
            if self.is_local:
                self.filesystem.move(staged, path)

    def delete(self, path: str) -> None:
        with self.failing_to("delete from"), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(path)

    def write(
        self, dataset: str, run_id: str, piece: str, rows: Sequence[Mapping[str, Any]] | pa.Table
    ) -> None:
        """Write one piece of a dataset, or replace it."""
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, SCHEMAS[dataset])
        self.write_bytes(self.path(dataset, run_id, f"{piece}.parquet"), encoded(table))

    def parquet_files(self, folder: str) -> list[str]:
        found = self.filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=True))
        return sorted(
            f.path for f in found if f.is_file and f.extension == "parquet" and f.base_name[0] not in ".+"
        )

    def pieces(self, dataset: str, run_id: str | None = None) -> list[str]:
        """The files that between them hold each row once, even where a compaction was cut short."""
        found = self.parquet_files(self.path(dataset, *filter(None, [run_id])))
        merged = {posixpath.dirname(path): path for path in found if posixpath.basename(path) == _MERGED}
        return [path for path in found if merged.get(posixpath.dirname(path), path) == path]
