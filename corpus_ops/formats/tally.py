"""The account of one file's rows, and the verdict on it."""

from corpus_ops.errors import DataError
from corpus_ops.formats.rows import Drop, Notes, ReadOptions, listed

_SHOWN = 5
# A file that has given nothing but bad rows by either of these points is given up.
_TRIAL_ROWS = 1000
_TRIAL_BYTES = 32 << 20


class Tally:
    def __init__(self, name: str, options: ReadOptions) -> None:
        self.read = self.kept = self.repaired = 0
        self.dropped: dict[str, int] = {}
        self._name, self._options = name, options
        self._blocks = self._undecodable = self._ignored = 0
        self._has_schema = False
        self._fields: tuple[str, ...] | None = None
        self._examples: list[tuple[str, Drop]] = []
        self._ignored_names: list[str] = []

    def add(self, notes: Notes) -> None:
        """Call it for each block, in order."""
        self.read += notes.kept + len(notes.drops)
        self.kept += notes.kept
        self.repaired += notes.repaired
        self._blocks += 1
        self._undecodable += notes.undecodable
        self._has_schema |= notes.has_schema
        self._ignored += len(notes.ignored)
        self._ignored_names = [*self._ignored_names, *notes.ignored][:21]
        self._fields = self._fields or notes.fields
        for drop in notes.drops:
            self.dropped[drop.reason] = self.dropped.get(drop.reason, 0) + 1
            if drop.reason == "bad_row" and len(self._examples) < _SHOWN:
                self._examples.append((notes.unit, drop))
        tried = self.read >= _TRIAL_ROWS or self._blocks * self._options.block_size >= _TRIAL_BYTES
        if tried and self._options.max_bad_rows < 1:
            self._refuse_if_all_bad()

    def finish(self) -> None:
        # A table's schema and footer show that it was written empty. Nothing shows that for the others.
        if not self.read and not self._has_schema:
            raise DataError(f"{self._name} is empty: it holds no documents. Replace it, or leave it out.")
        self._refuse_if_all_bad()
        if self._bad and self._bad / self.read > self._options.max_bad_rows:
            raise DataError(
                f"{self._name} has {self._bad:,} bad {'row' if self._bad == 1 else 'rows'} in {self.read:,}, "
                f"more than the share of {self._options.max_bad_rows:g} that is allowed. Mend the file, or "
                f"raise {self._options.setting('max_bad_rows')} to set such rows aside."
                f"{self._hints()}{self._list()}"
            )

    def warnings(self) -> list[str]:
        found = [
            f"{self._name}, {unit} {drop.row} was set aside: {drop.detail}" for unit, drop in self._examples
        ]
        if more := self._bad - len(found):
            found.append(f"{self._name}: {more:,} more bad rows were set aside")
        if self.repaired:
            found.append(f"{self._name}: lone surrogates became U+FFFD in {self.repaired:,} of its rows")
        if self._ignored:
            found.append(
                f"{self._name}: ignored {self._ignored:,} of its members: {listed(self._ignored_names)}"
            )
        if self._has_schema and not self.read:
            found.append(f"{self._name} is a table without rows")
        return found

    @property
    def _bad(self) -> int:
        return self.dropped.get("bad_row", 0)

    def _refuse_if_all_bad(self) -> None:
        if not self._bad or self._bad < self.read:
            return
        if self._fields is not None:
            raise DataError(
                f'no field "{self._options.field}" in {self._name}; it has {listed(self._fields)}. '
                f"Set {self._options.setting('text')}."
            )
        advice = self._hints() or (
            f' Each row must be a JSON object with text in "{self._options.field}" '
            f"(see {self._options.setting('text')}); a file of plain text must be named .txt."
        )
        raise DataError(
            f"{self._name} has no usable row among its first {self.read:,}.{advice}{self._list()}"
        )

    def _hints(self) -> str:
        hints = ""
        if self._undecodable:
            hints += f" If it has another encoding, such as cp1252, set {self._options.setting('encoding')}."
        if self._fields:
            hints += f" If the text is in another field, set {self._options.setting('text')}."
        return hints

    def _list(self) -> str:
        return "".join(f"\n  {unit} {drop.row}: {drop.detail}" for unit, drop in self._examples)
