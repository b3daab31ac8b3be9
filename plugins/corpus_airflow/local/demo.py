"""The demo: Python's own documentation and sources, served on loopback, then scored, selected and mixed on Airflow."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import zstandard

from corpus_airflow.local.follow import follow
from corpus_airflow.local.home import USER, Home
from corpus_airflow.local.launcher import LocalAirflow, is_free
from corpus_ops.engine.store import Store, open_store
from corpus_ops.engine.store.releases import latest_id
from corpus_ops.errors import CorpusError
from corpus_ops.notation import show_size

_CHUNKS = {"docs": 5, "code": 25}
_SKIPPED_FOLDERS = {"site-packages", "dist-packages", "test", "tests", "pydoc_data"}
_RECIPE = """\
description: Python's own documentation and sources, scored, selected and mixed into GPT-2 tokens
sources:
  docs:
    url: {docs}
  code:
    url: {code}
annotate:
  letters:
    function: demo_scores:letters
dedup: {{}}
select:
  - {{top: 0.8, by: letters, per: source}}
preprocess:
  tokenizer: openai-community/gpt2
mix:
  shares: {{docs: 0.1, code: 0.9}}
resources:
  tasks: 8  # Neighbours share a task, since a task takes longer to start than to build a chunk this small.
"""
_SCORES = '''\
def letters(texts):
    """The share of letters among all but white space. It is low in tables of numbers and in generated code."""
    return [sum(map(str.isalpha, text)) / len("".join(text.split())) for text in texts]
'''


def run_demo(store: Store, port: int, say: Callable[[str], None]) -> str:
    """Build the demo on the store's Airflow, which is started if it is not up. Returns the text to show."""
    home = Home(store)
    running = home.server()
    if running and running["recipes"] != str(home.own_recipes):
        raise CorpusError(
            f"the Airflow that is up on {store.root} reads other recipes. Stop it, or give another --root."
        )
    home.prepare()
    documents, size = _write_chunks(home.path / "demo")
    say(f"Made {sum(_CHUNKS.values())} chunks of {documents:,} documents ({show_size(size)} of text)")
    (home.own_recipes / "demo_scores.py").write_text(_SCORES)
    with ExitStack() as stack:
        url = stack.enter_context(served(home.path / "demo"))
        recipe = home.own_recipes / "demo.yaml"
        recipe.write_text(_recipe(url))
        # The server ends with this command, and the DAG should outlive it.
        stack.callback(recipe.write_text, _recipe("../demo"))
        if running:
            client = home.client()
            deadline = time.monotonic() + 120
            while not client.has_dag("demo") and time.monotonic() < deadline:
                time.sleep(1)
        else:
            port = next(candidate for candidate in range(port, 65536) if is_free(candidate))
            client = stack.enter_context(LocalAirflow(store, port, say, home.own_recipes)).client
        run_id = client.trigger("demo", {})
        page = client.run_page("demo", run_id)
        say(f"Running the DAG. Watch it at {page} (user {USER}, password {home.password})")
        outcome = follow(client, "demo", run_id, say)
    return f"{outcome}\n\n{_next_steps(home, page, None if running else port)}"


def _recipe(location: str) -> str:
    urls = {
        source: f"{location}/{source}/{{00..{count - 1:02}}}.jsonl.zst" for source, count in _CHUNKS.items()
    }
    return _RECIPE.format(**urls)


def _next_steps(home: Home, page: str, port: int | None) -> str:
    """What to look at next. `port` is given if the demo started Airflow, which has then stopped again."""
    store = home.store
    # In a checkout, the command is not on the PATH.
    program = (
        "corpus-ops" if shutil.which("corpus-ops") else str(Path(sys.executable).with_name("corpus-ops"))
    )
    root = ["--root", store.root] if store.root != open_store().root else []
    recipe = str(home.own_recipes / "demo.yaml")

    def command(*words: str) -> str:
        return shlex.join([program, *words, *root])

    lines = [
        f"The report:\n  {store.root}/demo/releases/{latest_id(store, 'demo')}/report.html",
        f"Where a document came from:\n  {command('trace', 'demo', '--document', '3')}",
        f"Read the documents, and drag the cut-off, in a browser:\n  {command('explore', 'demo')}",
        f"Keep only the best half, without Airflow:\n  {command('run', recipe, '--set', 'select.0.top=0.5')}",
        f"The run in the web UI (user {USER}, password {home.password}):",
    ]
    if port is None:
        return "\n".join([*lines, f"  {page}"])
    up = [program, "up"]
    if port != 8080:
        up += ["--port", str(port)]
    up += root
    if os.environ.get("CORPUS_OPS_RECIPES"):
        up = ["env", f"CORPUS_OPS_RECIPES={home.own_recipes}", *up]
    return "\n".join([*lines, f"  {shlex.join(up)}", f"  then open {page}"])


def _help_topics() -> Iterator[tuple[str, str]]:
    """The name and the text of each topic of `help()`."""
    from pydoc_data.topics import topics

    yield from sorted(topics.items())


def _modules() -> Iterator[tuple[str, str]]:
    """The name and the text of each module of the standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted(library.rglob("*.py")):
        if _SKIPPED_FOLDERS.isdisjoint(path.relative_to(library).parts):
            yield str(path.relative_to(library)), path.read_text(encoding="utf-8", errors="replace")


def _write_chunks(folder: Path) -> tuple[int, int]:
    """Write a folder of files for each source, and return the number of documents and their size."""
    compressor = zstandard.ZstdCompressor(write_checksum=True)
    documents = size = 0
    for source, texts in {"docs": _help_topics(), "code": _modules()}.items():
        rows = [
            json.dumps({"text": text, "meta": {"name": name}}) + "\n" for name, text in texts if text.strip()
        ]
        (folder / source).mkdir(parents=True, exist_ok=True)
        for number in range(_CHUNKS[source]):
            chunk = "".join(rows[number :: _CHUNKS[source]])
            (folder / source / f"{number:02}.jsonl.zst").write_bytes(compressor.compress(chunk.encode()))
        documents += len(rows)
        size += sum(map(len, rows))
    return documents, size


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """Serve a folder on loopback, and yield its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
