"""A recent picture of each recipe that someone is looking at.

The API server also serves running tasks, so looking takes a bounded share of its time however many
pages are open, and a request never waits long for a slow store.
"""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from corpus_airflow.dashboard.watch import Picture, Watch
from corpus_ops.engine.store import Store
from corpus_ops.errors import CorpusError, explain

log = logging.getLogger(__name__)

_WAIT = 1.0
_SHORTEST_REST = 0.5
_LONGEST_REST = 60.0
_REST_PER_CPU_SECOND = 10
_FORGOTTEN_AFTER = 1800.0


@dataclass
class _Watched:
    """A recipe that someone is looking at."""

    watch: Watch
    picture: Picture | None = None
    looking: Future[None] | None = None
    due: float = 0.0  # when the next look may begin

    def fail(self, message: str) -> None:
        """Add the error to the last picture, so that the page still shows what was known."""
        last = self.picture or {"plan": None, "releases": []}
        self.picture = {**last, "error": message}


class Board:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._watched: dict[str, _Watched] = {}
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(4, "corpora")

    def pictures(self, names: Sequence[str]) -> dict[str, Picture | None]:
        """The picture of each recipe. It is None while the first look at the recipe is going on."""
        now = time.monotonic()
        with self._lock:
            for name, recipe in list(self._watched.items()):
                if now >= recipe.due + _FORGOTTEN_AFTER:
                    del self._watched[name]
            recipes = {name: self._look_if_due(name, now) for name in names}
            looks = [recipe.looking for recipe in recipes.values() if recipe.looking]
        wait(looks, _WAIT)
        return {name: recipe.picture for name, recipe in recipes.items()}

    def chunks(self, name: str) -> Picture:
        """The plan's files. They change only with the plan, and are too many to send with every picture."""
        self.pictures([name])
        plan = self._watched[name].watch.plan
        if not plan:
            return {"plan": None, "chunks": []}
        chunks = [(chunk.name, chunk.file.size, chunk.skipped) for chunk in plan.chunks]
        return {"plan": plan.id, "chunks": chunks}

    def failures(self, name: str, chunk: int) -> list[Picture]:
        """The errors of one chunk. A picture has those of only the first few chunks."""
        self.pictures([name])
        notes = self._watched[name].watch.notes
        return [note for note in notes if note["chunk"] == chunk and note["message"]]

    def _look_if_due(self, name: str, now: float) -> _Watched:
        if name not in self._watched:
            self._watched[name] = _Watched(Watch(self.store, name), due=now)
        recipe = self._watched[name]
        is_looking = recipe.looking and not recipe.looking.done()
        if now >= recipe.due and not is_looking:
            recipe.looking = self._pool.submit(_look, recipe)
        return recipe


def _look(recipe: _Watched) -> None:
    """Take a new picture. The more processor time that took, the later the next look is due."""
    began = time.thread_time()
    try:
        recipe.picture = recipe.watch.look()
    except (CorpusError, OSError) as error:
        recipe.fail(str(explain(error)))
    except Exception as error:  # One recipe's fault must not hide the other recipes.
        log.exception("The Corpora page cannot look at a recipe")
        recipe.fail(f"{type(error).__name__}: {error}. The API server's log has more.")
    finally:
        rest = _REST_PER_CPU_SECOND * (time.thread_time() - began)
        recipe.due = time.monotonic() + min(max(rest, _SHORTEST_REST), _LONGEST_REST)
