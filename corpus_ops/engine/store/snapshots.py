"""A copy of one stage's receipts in one file, so that 100,000 of them are not 100,000 requests.

A snapshot is only a short cut, so one that is damaged or gone costs only time. A survey takes from it the
receipts that a listing shows to be unchanged, and a task takes from it what the gate before the task saw.

The file is compressed JSON lines: a header, and then the number and the receipt of each unit.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import orjson
import zstandard

from corpus_ops.engine.store import Store, records
from corpus_ops.engine.store.receipts import Receipt

_FORMAT = [2, *Receipt._fields]


class NumberedReceipt(NamedTuple):
    number: int
    receipt: Receipt


class Snapshot:
    """The snapshot of one stage of one recipe. Its file is read when this object is made."""

    def __init__(self, store: Store, recipe: str, stage: str) -> None:
        self._store = store
        self._path = f"{recipe}/state/snapshots/{stage}.jsonl.zst"
        self._packed = store.read(self._path) or b""
        self._head: dict[str, object] = {}
        with suppress(zstandard.ZstdError, ValueError, StopIteration):
            head = orjson.loads(next(self._lines()))
            if isinstance(head, dict) and head.get("format") == _FORMAT:
                self._head = head

    def completes(self, plan: str) -> bool:
        """Whether the snapshot holds the receipts of all units that the stage has in this plan."""
        return self._head.get("plan") == plan and self._head.get("complete") is True

    def rows(self) -> list[NumberedReceipt] | None:
        """The receipts, or None if the snapshot is missing or damaged."""
        if not self._head:
            return None
        with suppress(zstandard.ZstdError, ValueError, TypeError):
            lines = map(orjson.loads, islice(self._lines(), 1, None))
            rows = [NumberedReceipt(number, Receipt.of_row(rest)) for number, *rest in lines]
            if self._head.get("digest") == _digest(rows):
                return rows
        return None

    def replace(self, plan: str, rows: Sequence[NumberedReceipt], complete: bool) -> None:
        """Save these receipts in place of the present ones, unless that would gain nothing."""
        head = {
            "format": _FORMAT,
            "plan": plan,
            "complete": complete,
            "digest": _digest(rows),
        }
        if head == self._head:
            return
        if not rows and not complete and not self.completes(plan):
            return  # No receipt of the new plan is known yet, and the last plan's receipts may still serve.
        packed = io.BytesIO()
        with zstandard.ZstdCompressor(1, write_checksum=True).stream_writer(packed, closefd=False) as out:
            out.write(orjson.dumps(head) + b"\n")
            for number, receipt in rows:
                out.write(orjson.dumps([number, *receipt]) + b"\n")
        self._store.write(self._path, packed.getvalue(), durable=False)

    def _lines(self) -> Iterator[bytes]:
        return io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(self._packed))


def _digest(rows: Sequence[NumberedReceipt]) -> str:
    return records.digest(
        [f"{number} {receipt.key} {receipt.attempt} {receipt.stamp}" for number, receipt in rows]
    )
