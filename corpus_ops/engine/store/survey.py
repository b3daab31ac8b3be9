"""Asking the store about many units at once. In a bucket, one request lists a thousand files."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from corpus_ops.engine.store import LocalStore, Store, paths
from corpus_ops.engine.store.receipts import Receipt, load_receipt
from corpus_ops.engine.store.snapshots import Snapshot

# A listing also names the files of other recipes, so up to this many files are asked for one by one.
_FEW = 16
_READER_THREADS = 16
_QUEUED_READS = 1000


class Survey:
    """One pass over the store. It does not notice later changes to what it has listed, so keep it short."""

    def __init__(self, store: Store, recipe: str) -> None:
        self._store = store
        self._recipe = recipe
        self._is_local = isinstance(store, LocalStore)
        self._begun: set[str] = set()
        self._sizes_asked: Counter[str] = Counter()  # by a stage's folder
        self._sizes: dict[str, dict[str, int]] = {}  # by a stage's folder, then by path

    def begin(self, stage: str) -> bool:
        """True the first time that it is called for this stage."""
        is_new = stage not in self._begun
        self._begun.add(stage)
        return is_new

    def receipts(self, stage: str, keys: Iterable[str]) -> dict[str, Receipt]:
        """The receipts that the store has under these keys.

        A listing shows which of them exist. Those that are unchanged since the stage's snapshot was saved are
        taken from it, and only the rest are read.
        """
        stamps = dict.fromkeys(keys, "")
        if len(stamps) > _FEW:
            listed = {}
            for entry in self._store.walk(paths.receipts_folder(stage)):
                _, key = paths.parse_receipt_path(entry.path)
                if key in stamps:
                    listed[key] = entry.stamp
            stamps = listed
        found = {}
        if len(stamps) > _FEW:
            for _, receipt in Snapshot(self._store, self._recipe, stage).rows() or ():
                if receipt.stamp and stamps.get(receipt.key) == receipt.stamp:
                    found[receipt.key] = receipt
                    del stamps[receipt.key]
        return found | load_receipts(self._store, stage, stamps)

    def size(self, path: str) -> int | None:
        """The size of a unit's file. After a few questions about one stage, its whole folder is listed."""
        if self._is_local:  # On a disk, a listing costs more than asking for each file.
            return self._store.size(path)
        folder = paths.stage_folder_of(path)
        self._sizes_asked[folder] += 1
        if self._sizes_asked[folder] <= _FEW:
            return self._store.size(path)
        if folder not in self._sizes:
            self._sizes[folder] = {entry.path: entry.size for entry in self._store.walk(folder)}
        return self._sizes[folder].get(path)


def load_receipts(store: Store, stage: str, stamps: Mapping[str, str]) -> dict[str, Receipt]:
    """Read the receipts of these keys, which get these stamps. A bucket is read by several threads."""

    def load(key: str) -> Receipt | None:
        return load_receipt(store, stage, key, stamps[key])

    keys = list(stamps)
    loaded: list[Receipt | None] = []
    if isinstance(store, LocalStore) or len(keys) <= _FEW:
        loaded += map(load, keys)
    else:
        with ThreadPoolExecutor(_READER_THREADS) as pool:
            for start in range(0, len(keys), _QUEUED_READS):
                loaded += pool.map(load, keys[start : start + _QUEUED_READS])
    return {receipt.key: receipt for receipt in loaded if receipt}
