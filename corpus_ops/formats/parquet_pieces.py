"""Joining Parquet files of one schema end to end, without decoding their pages. pyarrow cannot do this.

A file is "PAR1", the pages, a footer, the footer's length, and "PAR1". The footer is a struct in Thrift's compact
protocol, in which fields have numbers. It lists the row groups, whose offsets are all that has to change.
"""

import os
from collections.abc import Collection
from pathlib import Path
from typing import IO, NamedTuple

_MAGIC = b"PAR1"
_BLOCK = 8 << 20

# A field is known by the numbers of the fields that lead to it, as parquet.thrift gives them.
Field = tuple[int, ...]
_ROWS, _GROUPS = (3,), (4,)
# A row group's start; a column's start and its two indexes; its data, index and dictionary pages, and Bloom filter.
_OFFSETS = {
    (4, 5),
    (4, 1, 2),
    (4, 1, 4),
    (4, 1, 6),
    (4, 1, 3, 9),
    (4, 1, 3, 10),
    (4, 1, 3, 11),
    (4, 1, 3, 14),
}

# Thrift's types
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_LONG_LIST = 15  # From this length on, a list gives its length in a number of its own.


class Piece(NamedTuple):
    """A Parquet file that is ready to be joined."""

    path: Path
    pages: int  # bytes
    rows: int
    groups: int
    described: list[bytes | int]  # the footer's row groups, cut at each offset


def piece_of(path: Path) -> Piece:
    """This is the slow step, so it is apart, for workers to do."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(4), "little")
        pages = file.seek(-8 - length, os.SEEK_END) - len(_MAGIC)
        footer = _Footer(file.read(length), {_ROWS, _GROUPS, *_OFFSETS})
    ((rows_start, _),), ((groups_start, groups_end),) = footer.spans({_ROWS}), footer.spans({_GROUPS})
    groups, _, done = footer.list_at(groups_start)
    described: list[bytes | int] = []
    for start, end in footer.spans(_OFFSETS):
        if offset := footer.number_at(start)[0] // 2:  # 0 stands for none.
            described += [footer.data[done:start], offset]
            done = end
    described.append(footer.data[done:groups_end])
    return Piece(path, pages, footer.number_at(rows_start)[0] // 2, groups, described)


class Joiner:
    def __init__(self, out: IO[bytes]) -> None:
        self._out = out
        self._pages = self._rows = self._groups = 0
        self._described = bytearray()
        out.write(_MAGIC)

    def add(self, piece: Piece) -> None:
        with piece.path.open("rb") as file:
            file.seek(len(_MAGIC))
            for done in range(0, piece.pages, _BLOCK):
                self._out.write(file.read(min(_BLOCK, piece.pages - done)))
        for part in piece.described:
            self._described += part if isinstance(part, bytes) else _number(2 * (part + self._pages))
        self._pages += piece.pages
        self._rows += piece.rows
        self._groups += piece.groups

    def finish(self, empty: bytes) -> None:
        """`empty` is a Parquet file without row groups. It gives the schema and the metadata."""
        footer = _Footer(empty[len(_MAGIC) : -8], {_ROWS, _GROUPS})
        (rows_start, rows_end), (groups_start, groups_end) = footer.spans({_ROWS, _GROUPS})
        head = bytes([min(self._groups, _LONG_LIST) << 4 | _STRUCT])
        if self._groups >= _LONG_LIST:
            head += _number(self._groups)
        data = footer.data
        parts = [data[:rows_start], _number(2 * self._rows), data[rows_end:groups_start], head]
        whole = b"".join([*parts, self._described, data[groups_end:]])
        self._out.write(whole)
        self._out.write(len(whole).to_bytes(4, "little") + _MAGIC)


def _number(value: int) -> bytes:
    """Seven bits to a byte, the lowest first. Thrift stores a signed number that is not negative as its double."""
    found = bytearray()
    while value >= 0x80:
        found.append(value & 0x7F | 0x80)
        value >>= 7
    found.append(value)
    return bytes(found)


class _Footer:
    """Finds where the values of some fields start and end."""

    def __init__(self, data: bytes, wanted: Collection[Field]) -> None:
        self.data, self._wanted = data, wanted
        self._found: list[tuple[Field, int, int]] = []
        self._skip(0, _STRUCT, ())

    def spans(self, fields: Collection[Field]) -> list[tuple[int, int]]:
        return [(start, end) for field, start, end in self._found if field in fields]

    def number_at(self, at: int) -> tuple[int, int]:
        """The number, and its end."""
        value = shift = 0
        while self.data[at] >= 0x80:
            value |= (self.data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
        return value | self.data[at] << shift, at + 1

    def list_at(self, at: int) -> tuple[int, int, int]:
        """The list's length, the type of its items, and where they start."""
        length, kind = divmod(self.data[at], 16)
        at += 1
        if length == _LONG_LIST:
            length, at = self.number_at(at)
        return length, kind, at

    def _skip(self, at: int, kind: int, field: Field) -> int:
        """The end of the value that starts here."""
        if kind in (_I16, _I32, _I64):
            return self.number_at(at)[1]
        if kind == _BINARY:
            return sum(self.number_at(at))
        if kind in (_TRUE, _FALSE, _BYTE):
            return at + 1
        if kind == _DOUBLE:
            return at + 8
        if kind in (_LIST, _SET):
            length, kind, at = self.list_at(at)
            for _ in range(length):
                at = self._skip(at, kind, field)
            return at
        if kind == _STRUCT:
            return self._skip_struct(at, field)
        raise ValueError(f"a Parquet footer has a value of Thrift's type {kind}")

    def _skip_struct(self, at: int, outer: Field) -> int:
        number = 0
        while self.data[at]:
            step, kind = divmod(self.data[at], 16)
            at, number = at + 1, number + step
            if not step:
                doubled, at = self.number_at(at)
                number = doubled // 2
            if kind not in (_TRUE, _FALSE):  # In a struct, these have no byte of their own.
                start, field = at, (*outer, number)
                at = self._skip(at, kind, field)
                if field in self._wanted:
                    self._found.append((field, start, at))
        return at + 1
