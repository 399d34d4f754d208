"""Where a store is, and how its files are written so that a reader never sees half of one."""

import json
import posixpath
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from gpuconform.errors import BadInput, one_line, one_of
from gpuconform.store.schema import FORMAT, SCHEMAS

Row = dict[str, Any]

_MARKER = "gpuconform-store.json"


class Store:
    def __init__(self, location: str | Path) -> None:
        """`location` is a folder, or a URL that pyarrow has a filesystem for."""
        self.location = str(location)
        try:
            if "://" in self.location:
                self.filesystem, self.root = fs.FileSystem.from_uri(self.location)
            else:
                self.filesystem, self.root = (
                    fs.LocalFileSystem(),
                    Path(location).expanduser().absolute().as_posix(),
                )
            self.exists = self.filesystem.get_file_info(self.path(_MARKER)).is_file
            found = json.loads(self.read_bytes(self.path(_MARKER)))["format"] if self.exists else FORMAT
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BadInput(f"cannot open the store {self.name}: {one_line(error)}") from None
        if found != FORMAT:
            raise BadInput(
                f"the store {self.name} has format {found}; upgrade gpuconform, which reads {FORMAT}"
            )

    @property
    def name(self) -> str:
        """For messages: a URL may hold credentials."""
        return self.root if "://" in self.location else self.location

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path(self, *parts: str) -> str:
        return posixpath.join(self.root, *parts)

    def create(self) -> None:
        if not self.exists:
            try:
                self.write_bytes(self.path(_MARKER), json.dumps({"format": FORMAT}).encode())
            except OSError as error:
                raise BadInput(f"cannot write to the store {self.name}: {one_line(error)}") from None
            self.exists = True

    def read_bytes(self, path: str) -> bytes:
        with self.filesystem.open_input_file(path) as file:
            return bytes(file.read())

    def write_bytes(self, path: str, data: bytes) -> None:
        """An object appears whole by itself. A local file is dot-prefixed until it is, which readers skip."""
        folder, name = posixpath.split(path)
        staged = posixpath.join(folder, f".{name}.{uuid.uuid4().hex}") if self.is_local else path
        if self.is_local:
            self.filesystem.create_dir(folder)
        with self.filesystem.open_output_stream(staged) as file:
            file.write(data)
        if self.is_local:
            self.filesystem.move(staged, path)

    def write(
        self, dataset: str, run_id: str, piece: str, rows: Sequence[Mapping[str, Any]] | pa.Table
    ) -> None:
        """Write one piece of a dataset, or replace it."""
        table = rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, SCHEMAS[dataset])
        sink = pa.BufferOutputStream()
        pq.write_table(
            table.replace_schema_metadata({"gpuconform_format": str(FORMAT)}), sink, compression="zstd"
        )
        self.write_bytes(self.path(dataset, run_id, f"{piece}.parquet"), sink.getvalue())

    def pieces(self, dataset: str, run_id: str | None = None) -> list[str]:
        selector = fs.FileSelector(
            self.path(dataset, *filter(None, [run_id])), allow_not_found=True, recursive=True
        )
        found = self.filesystem.get_file_info(selector)
        return sorted(
            f.path for f in found if f.is_file and f.extension == "parquet" and f.base_name[0] != "."
        )

    def rows(
        self, dataset: str, run_id: str | None = None, columns: Sequence[str] | None = None, **equal: object
    ) -> list[Row]:
        """A plain read, for the few rows that a run needs of itself. `Reader` is for everything else."""
        if not (pieces := self.pieces(dataset, run_id)):
            return []
        filters = [(column, "=", value) for column, value in equal.items()]
        table = pq.read_table(pieces, filesystem=self.filesystem, columns=columns, filters=filters or None)
        return list(table.to_pylist())

    def run_rows(self, run_id: str | None) -> list[Row]:
        """The `runs` rows of one run, or of the latest."""
        runs = sorted(self.rows("runs"), key=lambda row: row["started_at"])
        if not runs:
            raise BadInput(f"{self.name} holds no run; make one with `gpuconform run`")
        chosen = one_of("run", run_id or runs[-1]["run_id"], dict.fromkeys(row["run_id"] for row in runs))
        return [row for row in runs if row["run_id"] == chosen]
