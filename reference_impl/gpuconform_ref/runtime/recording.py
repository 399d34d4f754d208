"""Notes what a run launches, and which storage depends on the run's inputs, so that it can be replayed."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import NamedTuple, Protocol

from gpuconform_ref.runtime.commands import Command
from gpuconform_ref.runtime.pool import Buffer, BufferPool

_MOST_LAUNCHES = 1 << 13


class Stored(Protocol):
    """What a recording and its plan need of a tensor's storage."""

    serial: int
    size: int
    is_uploaded: bool

    def buffer(self) -> Buffer: ...


class _Launch(NamedTuple):
    """It names storage by serial number, since a reference would keep the buffer from being reused."""

    commands: list[Command]
    operands: set[int]
    written: set[int]


class Recording:
    def __init__(self, pool: BufferPool, may_steer: Set[str]) -> None:
        """`may_steer` names the inputs on whose values the host may base its decisions."""
        self.pool = pool
        """Its own, and never told of a submission, so that an upload gets a buffer that nothing has used."""
        self.is_valid = True
        self.sources: dict[int, frozenset[str]] = {}
        """The inputs that each storage depends on."""
        self.steering: set[str] = set()
        """The inputs on whose values the host has based a decision."""
        self._may_steer = may_steer
        self.uploads: set[Stored] = set()
        """Kept alive, because a replay does not upload them again."""
        self.flags: list[Stored] = []
        """Words that stay zero unless the inputs are invalid."""
        self.shared: dict[Hashable, object] = {}
        """The results of the functions that run `once`."""
        self._launches: list[_Launch] = []

    def add(self, commands: list[Command], read: Sequence[Stored], written: Sequence[Stored]) -> None:
        self.uploads.update(storage for storage in (*read, *written) if storage.is_uploaded)
        outputs = {storage.serial for storage in written}
        operands = outputs | {storage.serial for storage in read}
        sources = frozenset[str]().union(*(self.sources.get(serial, ()) for serial in operands))
        self.sources |= dict.fromkeys(outputs, sources)
        self._launches.append(_Launch(commands, operands, outputs))
        self.is_valid &= len(self._launches) <= _MOST_LAUNCHES

    def note_host_read(self, storage: Stored) -> None:
        """What the host does next holds only for these values of the inputs behind `storage`."""
        self.steering.update(self.sources.get(storage.serial, ()))
        self.is_valid &= self.steering <= self._may_steer

    def overwrites_an_upload(self) -> bool:
        uploaded = {storage.serial for storage in self.uploads if storage not in self.flags}
        return any(launch.written & uploaded for launch in self._launches)

    def commands_for(self, results: Iterable[Stored]) -> list[Command]:
        """Less those that only computed a shape for the host."""
        needed = {storage.serial for storage in results}
        kept: list[Command] = []
        for launch in reversed(self._launches):
            if launch.written & needed:
                needed |= launch.operands
                kept += reversed(launch.commands)
        return kept[::-1]
