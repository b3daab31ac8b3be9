"""Records a user's folder, with the store that a released version built in it.

Keys and plans hold paths and URLs. So the folder is always called /proc/self/cwd, and its files come from
http://corpus.test by way of a proxy on loopback. To record the Nth release, with that version installed:

python -m tests.compatibility.recording N
"""

import hashlib
import os
import pickle
import sys
import tarfile
import tempfile
import threading
from contextlib import chdir, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import corpus_ops
from tests.support.chats import conversations, write_chat_tokenizer
from tests.support.corpus import cli, prose, write_recipe, write_rows
from tests.support.p3 import write_p3
from tests.support.tokenizers import write_bpe, write_punkt, write_vocab

HERE = Path(__file__).parent
FOLDER = Path("/proc/self/cwd")

_WEB = {"url": "http://corpus.test/web/{0..2}.jsonl"}
_BOOKS = {"url": "http://corpus.test/books/0.jsonl.zst"}
_BASE = {"sources": {"web": _WEB, "books": _BOOKS}, "preprocess": {"tokenizer": "./tokenizer"}}
_SHUFFLED = {
    "sources": {"web": {**_WEB, "weight": 0.6}, "books": {**_BOOKS, "weight": 2.5, "meta": {"set": "b"}}},
    "shuffle": {"holdout": {"validation": 0.2, "test": 0.1}, "pile_size": "2kB"},
}
RECIPES = {
    "plain": {},
    "sentences": {"preprocess": {"tokenizer": "./vocab.txt", "split_sentences": True, "punkt": "./punkt"}},
    "unmerged": {"merge": False, "sources": {"web": _WEB, "books": {**_BOOKS, "split": "validation"}}},
    "cleaned": {
        "sources": {"web": {**_WEB, "drop_lists": "./short_docs"}, "books": {**_BOOKS, "min_chars": 0}},
        "clean": {"normalize": "ftfy", "min_chars": 20, "filters": ["rules:keep"]},
    },
    "deduplicated": {"dedup": {}, "sources": {"web": _WEB, "books": {**_BOOKS, "exact": True}}},
    "shuffled": _SHUFFLED,
    "jsonl": {"export": {"shard_size": "1kB"}, "preprocess": None},
    "parquet": {"export": {"format": "parquet"}},
    "excluded": {
        "exclude": [{"file": "web/0.jsonl:2", "reason": "takedown"}, {"file": "2.jsonl", "reason": "licence"}]
    },
    "everything": {
        **_SHUFFLED,
        "exclude": [{"file": "web/0.jsonl:2", "reason": "takedown"}],
        "clean": {"normalize": "nfc", "min_chars": 20},
        "dedup": {"shingle": "chars"},
        "export": {"layout": "slimpajama"},
        "keep": [],
    },
    "stepped": {
        "clean": {"steps": ["pii", {"gopher_quality": {"min_words": 25, "min_stop_words": 0}}]},
        "export": {"format": "parquet", "tokens": True, "origin": True},
    },
    "decontaminated": {"decontaminate": {"against": {"quiz": {"url": "./quiz.jsonl"}}}},
    "ruled": {
        "sources": {"web": _WEB, "books": {**_BOOKS, "lacks_fields": ["meta.n"]}},
        "dedup": {},
        "exclude": [{"field": "meta.n", "equals": 4, "reason": "opt-out"}],
        "export": {},
    },
    "blended": {"mix": {"shares": {"web": 0.7, "books": 0.3}}, "shuffle": {"holdout": {"validation": 0.2}}},
    "interleaved": {"mix": {"shares": {"web": 1, "books": 1}, "tokens": 5000, "output": "merged"}},
    "reseeded": {"shuffle": {"seed": 7, "holdout": {"validation": 0.2, "test": 0.2}}, "export": {}},
    "capped": {
        "sources": {"p3": {"kind": "p3", "url_list": "./p3.txt", "cap": 2}},
        "shuffle": {"seed": 1234},
        "export": {},
    },
    "selected": {
        "annotate": {"n": {"field": "meta.n", "type": "integer"}, "rank": {"quantiles": 2, "of": "bytes"}},
        "dedup": {"prefer": "n"},
        "dedup_lines": {"sources": ["web"]},
        "select": [{"top": 0.8, "by": "bytes", "per": "source"}],
        "repeat": "rank",
        "export": {"format": "parquet", "columns": ["n", "rank"]},
    },
    "chained": {"sources": {"web": {"release": "ruled"}}, "export": {}},
    "phased": {
        "sources": {"web": _WEB, "chat": {"url": "http://corpus.test/chat/0.jsonl", "messages": "messages"}},
        "preprocess": {"tokenizer": "./chat_tokenizer"},
        "mix": {
            "phases": {
                "stable": {"tokens": 1000, "shares": {"web": 1}},
                "anneal": {"tokens": 1000, "shares": {"web": 0.5, "chat": 0.5}},
            }
        },
        "pack": {"length": 512},
    },
}


def write_folder(folder):
    for number in range(3):
        rows = [{"text": prose((number, n), 30), "meta": {"n": n}} for n in range(6)]
        write_rows(
            folder / f"web/{number}.jsonl", [*rows, "Short.", "", prose("copy", 30), "Spam cafÃ©. " * 3]
        )
    write_rows(folder / "books/0.jsonl.zst", [prose(("book", n), 40) for n in range(5)] + [prose("copy", 30)])
    write_rows(folder / "quiz.jsonl", [prose((1, 2), 30)])
    write_bpe(folder / "tokenizer")
    write_rows(folder / "chat/0.jsonl", conversations(10))
    write_chat_tokenizer(folder / "chat_tokenizer")
    write_vocab(folder / "vocab.txt")
    write_punkt(folder / "punkt")
    (folder / "short_docs").write_bytes(pickle.dumps({"web/1.jsonl": {0, 3}}))
    (folder / "rules.py").write_text('def keep(text):\n    return "Spam" not in text\n')
    p3 = write_p3(folder / "p3")
    (folder / "p3.txt").write_text("".join(f"http://corpus.test/p3/{p}\n" for p in [*p3.files, *p3.unread]))
    for name, keys in RECIPES.items():
        write_recipe(folder / f"{name}.yaml", **{k: v for k, v in (_BASE | keys).items() if v is not None})


class _Proxy(BaseHTTPRequestHandler):
    def do_HEAD(self):
        content = (FOLDER / urlsplit(self.path).path.lstrip("/")).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()[:16]}"')
        self.end_headers()
        return content

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@contextmanager
def entered(folder):
    """Gives the list of the URLs that are fetched."""
    with chdir(folder), ThreadingHTTPServer(("127.0.0.1", 0), _Proxy) as server:
        server.fetched = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with mock.patch.dict(os.environ, http_proxy=f"http://127.0.0.1:{server.server_port}", no_proxy=""):
            try:
                yield server.fetched
            finally:
                server.shutdown()


def run(name, **options):
    return corpus_ops.run(FOLDER / f"{name}.yaml", root="store", **options)


def _anonymous(member):
    return (
        None if "__pycache__" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        write_folder(Path(work))
        with entered(work):
            pinned = Path(run("plain", set=["clean.min_chars=20"]).release).name
            cli("releases", "plain", "--pin", pinned, "--root", "store")
            for name in RECIPES:
                run(name)
        with tarfile.open(HERE / f"folder-{sys.argv[1]}.tar.gz", "x:gz") as archive:
            archive.add(work, "folder", filter=_anonymous)
