"""A plan's units, their keys and their receipts.

A key hashes the content of a unit's inputs, so it is known only once the units before it have receipts.
The graph is therefore read from the store as far as it goes, and what was found is remembered.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from corpus_ops.engine import records
from corpus_ops.engine.phases import EVICTABLE
from corpus_ops.engine.plan import Plan
from corpus_ops.engine.records import Receipt
from corpus_ops.engine.specs import STAGES, Specs
from corpus_ops.engine.store import Store
from corpus_ops.errors import CorpusError
from corpus_ops.stages.base import File, Params


class Unit(NamedTuple):
    stage: str
    number: int


@dataclass(frozen=True)
class Job:
    """All that a child process needs to build one unit."""

    stage: str
    key: str
    params: Params
    inputs: Mapping[str, Sequence[File]]
    hashed: dict[str, Any]

    @property
    def files(self) -> list[File]:
        return [file for files in self.inputs.values() for file in files]


class Graph:
    def __init__(self, store: Store, plan: Plan) -> None:
        self.store, self.plan = store, plan
        # By key: two files with equal content share their later units.
        self._receipts: dict[str, Receipt] = {}
        self._makers: dict[str, Unit] = {}
        self._forget_keys()

    def units(self, stage: str) -> list[Unit] | None:
        """None while their number still depends on work that is not done."""
        if stage not in self._units:
            if not all(map(self.is_complete, self.wiring.counted_from(stage))):
                return None
            self._units[stage] = [Unit(stage, number) for number in self.wiring.numbers(stage)]
        return self._units[stage]

    def known_units(self) -> Iterator[Unit]:
        for stage in self.wiring.stages:
            yield from self.units(stage) or ()

    def is_complete(self, stage: str) -> bool:
        if stage not in self._complete:
            units = self.units(stage)
            # Backwards, because work goes forwards: the last unit is the likeliest to be missing.
            if units is None or not all(map(self.receipt, reversed(units))):
                return False
            self._complete.add(stage)
        return True

    def before(self, unit: Unit) -> Unit | None:
        """The unit of the same chunk or pile that this one reads."""
        stage = self.wiring.follows(unit.stage, unit.number)
        return Unit(stage, unit.number) if stage else None

    def chain(self, unit: Unit) -> list[Unit]:
        previous = self.before(unit)
        return [*(self.chain(previous) if previous else ()), unit]

    def followers(self, unit: Unit) -> list[Unit]:
        """The units of the same chunk or pile that read this one."""
        wiring = self.wiring
        return [Unit(s, unit.number) for s in wiring.stages if wiring.follows(s, unit.number) == unit.stage]

    def job(self, unit: Unit) -> Job | None:
        if unit in self._jobs:
            return self._jobs[unit]
        previous = self.before(unit)
        if (previous and not self.receipt(previous)) or not all(
            map(self.is_complete, self.wiring.gathers(unit.stage))
        ):
            return None
        params, inputs = self.wiring.spec(unit.stage, unit.number)
        hashed = {
            "version": STAGES[unit.stage].version,
            "settings": {name: _brief(value) for name, value in params.model_dump(mode="json").items()},
            "inputs": {
                role: _brief([file.sha256 for file in files]) for role, files in inputs.items() if files
            },
        }
        job = self._jobs[unit] = Job(
            unit.stage, records.digest([unit.stage, hashed])[:32], params, inputs, hashed
        )
        return job

    def receipt(self, unit: Unit) -> Receipt | None:
        job = self.job(unit)
        return (self._receipts.get(job.key) or self.reread(unit)) if job else None

    def require(self, stage: str, number: int) -> Receipt:
        """The receipt of a unit that earlier steps have built."""
        if receipt := self.receipt(Unit(stage, number)):
            return receipt
        raise CorpusError(f"a receipt of {stage} has vanished from {self.store.root}. Start a new run.")

    def reread(self, unit: Unit) -> Receipt | None:
        """The receipt as the store has it now: another run may have built the unit again."""
        job = self.job(unit)
        found = records.load(self.store, records.receipt_path(job.stage, job.key), Receipt) if job else None
        if found:
            self.remember(unit, found)
        return found

    def remember(self, unit: Unit, receipt: Receipt) -> None:
        old = self._receipts.get(receipt.key)
        self._receipts[receipt.key] = receipt
        self._makers[records.unit_folder(receipt.stage, receipt.key)] = unit
        if old and old.attempt != receipt.attempt:
            if [f.sha256 for f in old.files.values()] != [f.sha256 for f in receipt.files.values()]:
                self._forget_keys()
            self.wiring.forget_files()

    def fresh_job(self, unit: Unit) -> Job | None:
        """The job with its inputs where they are now. A rebuilt input keeps its digest, but moves."""
        self._jobs.pop(unit, None)
        return self.job(unit)

    def maker(self, file: File) -> Unit | None:
        """The unit that wrote a file. An asset has none."""
        return self._makers.get(file.location.rsplit("/", 2)[0])

    def bulky(self, unit: Unit) -> list[File]:
        receipt = self.receipt(unit)
        return receipt.named(EVICTABLE[unit.stage][0]) if receipt and unit.stage in EVICTABLE else []

    def _forget_keys(self) -> None:
        self._jobs: dict[Unit, Job] = {}
        self._units: dict[str, list[Unit]] = {}
        self._complete: set[str] = set()
        self.wiring = Specs(self.plan, self.require)


def _brief(value: Any) -> Any:
    """Long lists stand as their digest, so that a receipt stays small however many chunks it read."""
    return {"sha256": records.digest(value)} if isinstance(value, list) and len(value) > 8 else value
