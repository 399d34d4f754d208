"""Keeps the one reader that the pages use, with all that it has read."""

import functools

from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.store.scan import Kept, Scanner

_kept: Kept = {}
_in_use: dict[str, Reader] = {}


def reader_of(location: str) -> Reader:
    """It may lack the newest run, until the server has read that in the background."""
    return _in_use.get(location) or put_in_use(location, current_reader(location))


def put_in_use(location: str, reader: Reader) -> Reader:
    global _in_use
    _in_use = {location: reader}
    return reader


def forget() -> None:
    _in_use.clear()
    _reader.cache_clear()


def current_reader(location: str) -> Reader:
    """The same one for as long as the store stays as it is."""
    # A run writes its row in `runs` after its other files, so that dataset tells of them all.
    scanner = Scanner(Store(location))
    stamps = scanner.stamps("runs") | scanner.stamps("coverage") | scanner.stamps("shader_coverage")
    return _reader(location, frozenset(stamps.items()))


@functools.lru_cache(maxsize=1)
def _reader(location: str, stamps: frozenset[object]) -> Reader:
    return Reader(Store(location), _kept)
