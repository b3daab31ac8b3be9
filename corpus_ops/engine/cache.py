"""The receipts that this process has read, by key, and the rules for reading more of them.

A plan may have 100,000 units in each stage, so asking the store for one receipt at a time is often too slow.
There are three ways to read:

- One at a time. This is the default, and suits a process that builds a few units.
- In a survey. Inside `surveying()`, the first question about a stage reads all of its receipts in bulk, and
  the store is not asked about that stage again until the survey ends.
- From a snapshot. A process that joins a run trusts the snapshots that the run's last gate saved, and so
  learns all receipts of a complete stage from one file.

A receipt that has been read is kept for the life of the cache. That a receipt is absent is remembered only
during a survey, since another process may write it at any time. The cache computes no keys: `Graph` does.
"""

from collections import ChainMap, Counter
from collections.abc import Collection, Iterable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager

from corpus_ops.engine.plan import Plan
from corpus_ops.engine.store import Store
from corpus_ops.engine.store.receipts import Receipt
from corpus_ops.engine.store.snapshots import NumberedReceipt, Snapshot
from corpus_ops.engine.store.survey import Survey

# A process that misses more receipts of a finished stage than this reads the stage's snapshot instead.
_MOST_SINGLE_READS = 64


class ReceiptCache:
    """`finished` is given by a process that joins a run, and names the stages that will not change any more.

    Without it, no snapshot is trusted. Receipts that the cache `beside` holds are not read again.
    """

    def __init__(
        self, store: Store, plan: Plan, finished: Collection[str] | None, beside: "ReceiptCache | None"
    ) -> None:
        self._store = store
        self._plan = plan
        # Two source files with equal content share their later units, and so share one entry here.
        self._receipts: MutableMapping[str, Receipt] = {}
        if beside:
            self._receipts = ChainMap({}, beside._receipts)
        self._numbers: dict[str, int] = {}  # by key, the number of a unit that has that key
        self._misses: Counter[str] = Counter()  # by stage
        self._survey: Survey | None = None
        self._unfinished: Collection[str] = ()
        self._finished = finished or ()
        self._unread_snapshots = set() if finished is None else set(plan.pipeline.nodes)
        self._used_snapshots: set[str] = set()

    def get(self, key: str) -> Receipt | None:
        """The receipt, if it has been read. The store is not asked."""
        return self._receipts.get(key)

    def put(self, number: int, receipt: Receipt) -> Receipt | None:
        """Keep a unit's receipt. If that replaces the receipt of another attempt, return the old one."""
        old = self._receipts.get(receipt.key)
        self._numbers[receipt.key] = number
        if old and old.attempt == receipt.attempt:
            return None
        self._receipts[receipt.key] = receipt
        return old

    def number_of(self, key: str) -> int | None:
        """The number of the unit whose receipt was last put under this key."""
        return self._numbers.get(key)

    @contextmanager
    def building(self, unfinished: Collection[str]) -> Iterator[None]:
        """While units are being built. `unfinished` names the stages that no gate has passed yet."""
        outer = self._unfinished
        self._unfinished = unfinished
        try:
            yield
        finally:
            self._unfinished = outer

    def may_read_all(self, stage: str) -> bool:
        """Whether to read a stage's receipts only to learn if the stage is complete.

        While units are being built, that is not done for unfinished stages. The answer is nearly always no,
        and to find it every task would read the receipts of all other tasks.
        """
        return self.is_surveying or stage not in self._unfinished

    @contextmanager
    def surveying(self) -> Iterator[None]:
        """A survey inside another one continues the outer one."""
        outer = self._survey
        self._survey = outer or Survey(self._store, self._plan.name)
        try:
            yield
        finally:
            self._survey = outer

    @property
    def is_surveying(self) -> bool:
        return self._survey is not None

    def begin_survey_of(self, stage: str) -> bool:
        """True the first time that the current survey comes to this stage."""
        return self._survey is not None and self._survey.begin(stage)

    def read_many(self, stage: str, keys: Iterable[str]) -> dict[str, Receipt]:
        """The receipts that the store has under these keys, read in bulk. They are not kept until `put`."""
        survey = self._survey or Survey(self._store, self._plan.name)
        return survey.receipts(stage, keys)

    def size(self, path: str) -> int | None:
        """The size of a unit's file in the store, or None if it is gone. A survey takes it from a listing."""
        return (self._survey or self._store).size(path)

    def note_miss(self, stage: str) -> bool:
        """Count a receipt that was not in the cache, and say whether the stage's snapshot is now worth reading."""
        self._misses[stage] += 1
        return self._misses[stage] > _MOST_SINGLE_READS and self.is_finished(stage)

    def is_finished(self, stage: str) -> bool:
        """Whether the stage had no more to do when this process joined its run."""
        return stage in self._finished

    def take_snapshot(self, stage: str) -> list[NumberedReceipt] | None:
        """All receipts of the stage, if a trusted snapshot shows it to be complete. Each is read only once.

        A survey decides what is built next, so it trusts only the snapshots of finished stages.
        """
        if stage not in self._unread_snapshots:
            return None
        if self.is_surveying and not self.is_finished(stage):
            return None
        self._unread_snapshots.discard(stage)
        snapshot = Snapshot(self._store, self._plan.name, stage)
        if not snapshot.completes(self._plan.id):
            return None
        rows = snapshot.rows()
        if rows is not None:
            self._used_snapshots.add(stage)
        return rows

    def has_used_snapshot(self, stage: str) -> bool:
        return stage in self._used_snapshots

    def save_snapshot(self, stage: str, rows: Sequence[NumberedReceipt], *, complete: bool) -> None:
        """A survey uses only receipts that have a stamp, so those that this process wrote are read back first."""
        stamped = self.read_many(stage, [receipt.key for _, receipt in rows if not receipt.stamp])
        saved = []
        for number, receipt in rows:
            if receipt.key in stamped and stamped[receipt.key].attempt == receipt.attempt:
                self._receipts[receipt.key] = stamped[receipt.key]
            saved.append(NumberedReceipt(number, self._receipts[receipt.key]))
        Snapshot(self._store, self._plan.name, stage).replace(self._plan.id, saved, complete)

    def distrust_snapshots(self) -> None:
        """For when keys have changed since the gate, so that its snapshots may name the wrong receipts."""
        self._unread_snapshots = set()
        self._used_snapshots = set()
        self._finished = ()
