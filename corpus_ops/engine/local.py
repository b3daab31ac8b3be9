"""The driver for one machine: a run's phases in order, with a thread to supervise each slot."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from corpus_ops import machine
from corpus_ops.engine.phases import Phase
from corpus_ops.engine.release import Release
from corpus_ops.engine.retry import Tries, next_try
from corpus_ops.engine.run import Run
from corpus_ops.errors import CorpusError, RecipeError

T = TypeVar("T")

_TRIAL = 8


@dataclass(frozen=True)
class Ending:
    release: Release | None
    built: dict[str, int]
    missing: list[int]


def drive(run: Run) -> Ending:
    stopping = threading.Event()
    release, missing = None, []
    with run, ThreadPoolExecutor(machine.slots()) as pool:
        try:
            for phase in run.phases:
                _run_phase(run, phase, pool, stopping)
                if phase == run.phases[0] and (missing := run.needs.missing(phase)):
                    break
                run.pass_gate()
            else:
                # On a pool thread, whose child is already warm.
                release, _ = pool.submit(_retrying, run.publish, run.first_try(1), run, stopping).result()
        finally:
            stopping.set()
            run.builder.stop()
            pool.shutdown(cancel_futures=True)
    built = {stage: count for stage in run.graph.wiring.stages[:-1] if (count := run.builder.built[stage])}
    return Ending(release, built, missing)


def _run_phase(run: Run, phase: Phase, pool: ThreadPoolExecutor, stopping: threading.Event) -> None:
    numbers = run.needs.stale(phase)
    if not numbers:
        return
    tries = run.first_try(len(numbers))
    noun = run.graph.wiring.unit_of(phase.stages[-1])
    run.observer.phase(noun, {number: run.size_of(phase, number) for number in numbers})
    failures: dict[int, CorpusError] = {}

    passed: list[int] = []

    def is_hopeless() -> bool:
        """A wrong setting fails every unit alike, so there is no use in trying the rest."""
        errors = list(failures.values())
        return any(isinstance(error, RecipeError) for error in errors) or (
            len(errors) >= _TRIAL and not passed
        )

    def pass_through(number: int) -> None:
        for stage in phase.stages:
            if stopping.is_set() or (stage == phase.stages[0] and is_hopeless()):
                return
            try:
                _retrying(partial(run.build, phase, stage, number), tries, run, stopping)
            except CorpusError as error:
                run.give_up(stage, number, error)
                failures[number] = error
                if len(numbers) > 1:
                    run.observer.warn(f"{noun} {number} failed; the reason follows at the end.")
                break
        else:
            passed.append(number)
        run.observer.passed(number)

    list(pool.map(pass_through, numbers))
    if failures:
        raise run.failure(phase, failures)


def _retrying(step: Callable[[Tries], T], tries: Tries, run: Run, stopping: threading.Event) -> T:
    while True:
        try:
            return step(tries)
        except CorpusError as error:
            retry = next_try(error, tries)
        run.observer.warn(retry.reason)
        if stopping.wait(retry.delay):
            raise KeyboardInterrupt
        tries = retry.tries
