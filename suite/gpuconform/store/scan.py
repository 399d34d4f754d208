"""Reads a dataset's pieces into one table, leaving out and naming those that cannot be read."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from gpuconform.errors import BadInput, one_line
from gpuconform.store.files import Store
from gpuconform.store.schema import SCHEMAS

_LISTINGS_TRIED = 5
_UNREADABLE = (OSError, ValueError, pa.ArrowException)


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
        """`columns` has to hold `run_id`. `where` gives the values that columns must have."""
        condition = pc.scalar(True)
        for column, value in (where or {}).items():
            condition &= pc.field(column) == value
        for _ in range(_LISTINGS_TRIED):
            try:
                return self._sound_pieces(dataset, self._store.pieces(dataset, run_id), columns, condition)
            except FileNotFoundError:
                # Compaction moved its rows to a piece that the listing may have been too early for.
                continue
            except OSError as error:
                raise BadInput(f"cannot read the store {self._store.name}: {one_line(error)}") from None
        raise BadInput(f"files of {dataset} in {self._store.name} keep vanishing; try again")

    def _sound_pieces(
        self, dataset: str, paths: list[str], columns: Sequence[str] | None, condition: pc.Expression
    ) -> pa.Table:
        """All at once, which is quick. On an error each half, until the piece at fault stands alone."""
        try:
            pieces = ds.dataset(paths, SCHEMAS[dataset], "parquet", self._store.filesystem)
            table = pieces.to_table(columns and list(columns), condition)
            table.validate(full=True)
            if table["run_id"].null_count:
                raise ValueError(f"it does not hold {dataset}")
        except FileNotFoundError:
            raise
        except _UNREADABLE as error:
            if len(paths) > 1:
                halves = paths[: len(paths) // 2], paths[len(paths) // 2 :]
                return pa.concat_tables(self._sound_pieces(dataset, h, columns, condition) for h in halves)
            reason = one_line(str(error).rpartition(f"{paths[0]}': ")[2], 200)
            self.damaged[paths[0].removeprefix(self._store.root).lstrip("/")] = reason
            return self._sound_pieces(dataset, [], columns, condition)
        return table
