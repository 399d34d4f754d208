"""Keeps one reader, with all that it has read, for as long as the store stays as it is."""

import functools

import streamlit as st

from gpuconform.store.files import Store
from gpuconform.store.reader import Reader
from gpuconform.store.scan import Kept, Scanner

SECONDS_BETWEEN_LOOKS = 30

_kept: Kept = {}


@st.cache_resource(ttl=SECONDS_BETWEEN_LOOKS, show_spinner=False)
def reader_of(location: str) -> Reader:
    return current_reader(location)


def forget() -> None:
    reader_of.clear()
    _reader.cache_clear()


def current_reader(location: str) -> Reader:
    """A run writes its row in `runs` after its other files, so that dataset tells of them all."""
    scanner = Scanner(Store(location))
    stamps = scanner.stamps("runs") | scanner.stamps("coverage") | scanner.stamps("shader_coverage")
    return _reader(location, frozenset(stamps.items()))


@functools.lru_cache(maxsize=1)
def _reader(location: str, stamps: frozenset[object]) -> Reader:
    return Reader(Store(location), _kept)
