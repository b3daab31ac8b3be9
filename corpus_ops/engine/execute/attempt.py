"""One attempt at one unit, in the child process: the `Work` that a stage is given, over any store."""

import functools
import io
import resource
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

from corpus_ops.engine.execute.work import SMALL_FILE, WorkOrder
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.digests import (
    DigestCheck,
    Digesting,
    Digests,
    checked,
    read_unchecked,
    unchecked,
    vanishing,
)
from corpus_ops.engine.store.paths import PARTIAL_DOWNLOADS, attempt_folder
from corpus_ops.engine.store.receipts import File
from corpus_ops.errors import DataError, PassingError
from corpus_ops.formats import joining

# Seconds between two reports of progress, and before the first one. A tiny unit ends before it reports anything.
_REPORT_EVERY = 0.2
_FIRST_REPORT = 0.05


def cpu_time() -> float:
    """The CPU-seconds of this process, and of its workers that have ended."""
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + workers.ru_utime + workers.ru_stime


class Attempt:
    """See `Work` for what each method does. `send` passes a message to the supervisor."""

    def __init__(
        self,
        store: Store,
        order: WorkOrder,
        name: str,
        workers: int,
        memory: int,
        send: Callable[[object], None],
    ) -> None:
        self.inputs = order.inputs
        self.workers = workers
        self.memory = memory
        self.outputs: dict[str, File] = {}
        self.facts: dict[str, Any] = {}
        self.opened: list[File] = []  # in order; after damage, these inputs are examined
        self._store = store
        self._send = send
        self._folder = attempt_folder(order.stage, order.key, name)
        self._next_report = time.monotonic() + _FIRST_REPORT
        self.under_way = 0.0  # the CPU time at the first input, once imports and models are loaded
        self._name = name
        self._key = order.key

    @functools.cached_property
    def scratch(self) -> Path:
        folder = self._store.scratch / self._name
        if not folder.is_dir() or any(folder.iterdir()):  # Tiny units use one folder in turn.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        return folder

    @property
    def resume(self) -> Path:
        return self._store.scratch / PARTIAL_DOWNLOADS / self._key

    def open(self, file: File) -> AbstractContextManager[IO[bytes]]:
        self.opened.append(file)
        if file.size <= SMALL_FILE:
            return io.BytesIO(read_unchecked(self._store, file))
        return unchecked(self._store, file)

    def stream(self, file: File) -> AbstractContextManager[IO[bytes]]:
        if file.size <= SMALL_FILE:
            return io.BytesIO(self.read(file))
        self.opened.append(file)
        return checked(self._store, file)

    def read(self, file: File) -> bytes:
        self.opened.append(file)
        content = read_unchecked(self._store, file)
        check = DigestCheck(self._store, file)
        check.update(content)
        check.finish()
        return content

    @contextmanager
    def local(self, file: File) -> Iterator[Path]:
        self.opened.append(file)
        with vanishing(self._store, file), self._store.local(file.location, self.scratch) as path:
            with path.open("rb") as stream:
                check = DigestCheck(self._store, file)
                while block := stream.read(1 << 18):
                    check.update(block)
                check.finish()
            try:
                yield path
            except DataError:
                path.stat()  # If the file was evicted meanwhile, that is the fault, and not its content.
                raise

    @contextmanager
    def create(self, name: str, identity: Callable[[], str] | None = None) -> Iterator[IO[bytes]]:
        with self._store.create(f"{self._folder}/{name}", durable=False) as target:
            digests = Digests(identity)
            raw = Digesting(target, digests)
            with io.BufferedWriter(raw, 1 << 16) as stream:
                yield stream
        self._add(name, raw.size, **digests.recorded())

    def join(self, files: Sequence[File], name: str) -> None:
        store = self._store
        path = f"{self._folder}/{name}"
        total = sum(file.size for file in files)
        if len(files) == 1:
            only = files[0]
            with self.stream(only):  # Leaving the block checks the digest.
                store.link(only.location, path)
            self._add(name, total, only.sha256, only.xxh3)
            return
        sources = [joining.InputFile(partial(self.open, file), file.size) for file in files]
        digests = Digests()
        done = 0
        with store.assemble(path, total) as target:
            # The threads mostly wait for the store. Each holds up to three copies of a block.
            threads = max(1, min(self.workers + 1, self.memory // (8 * target.block)))
            with closing(joining.join(sources, target, threads)) as pieces:
                for number, own in groupby(pieces, itemgetter(0)):
                    check = DigestCheck(store, files[number])
                    for _, piece in own:
                        check.update(piece)
                        digests.update(piece)
                        done += len(piece)
                        self.progress(done, total)
                    self.opened.append(files[number])  # If the check fails, this file is examined first.
                    check.finish()
        self._add(name, total, **digests.recorded())

    def adopt(self, path: Path, name: str, sha256: str) -> None:
        try:
            size = path.stat().st_size
            self._store.adopt(path, f"{self._folder}/{name}")
        except FileNotFoundError:
            raise PassingError("another run took the finished download first") from None
        self._add(name, size, sha256)

    def progress(self, done: int, total: int) -> None:
        self.under_way = self.under_way or cpu_time()
        if time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + _REPORT_EVERY
            self._send(("progress", done, total))

    def log(self, message: str) -> None:
        self._send(("warning", message))

    def warn(self, kind: str, message: str) -> None:
        self.facts.setdefault("warnings", []).append((kind, message))
        self.log(message)

    def _add(self, name: str, size: int, sha256: str, xxh3: str | None = None) -> None:
        location = f"{self._folder}/{name}"
        self.outputs[name] = File(name=name, size=size, sha256=sha256, location=location, xxh3=xxh3)
