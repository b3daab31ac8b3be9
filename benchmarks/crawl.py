"""From a WARC file to exported text, whole, beside datatrove with the same extractor.

    python -m benchmarks.crawl CORPUS.jsonl.zst [--update-docs]

The pages are the corpus's documents, each set in the menus, scripts and footer of a made-up site.
"""

import gzip
import html
import io
import json
import tempfile
from pathlib import Path

import orjson
import zstandard

from benchmarks.harness import BUILD, CORPUS_OPS, arguments, environment, measure, show

PEERS = ["datatrove==0.10.1", "spacy==3.8.21", "regex", "orjson", "zstandard", "trafilatura", "resiliparse"]
PEERS += ["warcio", "faust-cchardet", "python-magic", "lxml_html_clean"]

_PAGES = 1500
_MENU = "".join(f'<li class="item-{n}"><a href="/section/{n}">Section {n}</a></li>' for n in range(120))
_SCRIPT = "".join(f"window.settings{n} = {{id: {n}, lazy: true}};" for n in range(400))


def main() -> None:
    options = arguments(__doc__).parse_args()
    python = environment("crawl", PEERS)
    rows = ["| Extractor | corpus-ops | datatrove | Ratio | Pages kept by each |", "|---|--:|--:|--:|--:|"]
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder = Path(name)
        write_crawl(options.corpus, folder / "one", 1)
        pages = write_crawl(options.corpus, folder / "all", _PAGES)
        for extractor in ("resiliparse", "trafilatura"):
            rates, kept = [], []
            for side in (ours, _theirs):
                # The first run compiles, and the second is the cost of starting.
                _, start, whole = (side(python, extractor, folder, part) for part in ("one", "one", "all"))
                rates.append(pages / (whole[0] - start[0]))
                kept.append(f"{whole[1]:,}")
            ratio = rates[0] / rates[1]
            rows.append(
                f"| {extractor} | {rates[0]:,.0f} | {rates[1]:,.0f} | {ratio:.1f} | {', '.join(kept)} |"
            )
    show(options, "crawl", "\n".join(rows))


def ours(_: Path, extractor: str, folder: Path, part: str) -> tuple[float, int]:
    # The second source keeps a run of one page from having nothing to publish.
    (folder / "other.jsonl").write_text('{"text": "One."}\n')
    steps = ["gopher_repetition", "gopher_quality", "c4", "fineweb"]
    sources = {"crawl": {"url": part, "extract": extractor, "steps": steps}, "other": {"url": "other.jsonl"}}
    (recipe := folder / "crawl.yaml").write_text(json.dumps({"sources": sources, "export": {}}))
    command = [CORPUS_OPS, "run", recipe, "--root", tempfile.mkdtemp(dir=folder), "--workers", "1", "--json"]
    found = measure(command, {"CORPUS_OPS_SLOTS": "1"})
    manifest = json.loads(Path(json.loads(found.output)["release"], "manifest.json").read_text())
    return found.cpu, manifest["sources"]["crawl"]["documents"]["written"]


def _theirs(python: Path, extractor: str, folder: Path, part: str) -> tuple[float, int]:
    out = Path(tempfile.mkdtemp(dir=folder))
    found = measure([python, Path(__file__).with_name("crawl_peer.py"), extractor, folder / part, out])
    return found.cpu, sum(zstandard.open(path).read().count(b"\n") for path in out.glob("text/*"))


def write_crawl(corpus: Path, folder: Path, most: int) -> int:
    """Evenly spaced documents of a web page's length."""
    with zstandard.open(corpus) as file:
        texts = [
            text for line in io.BufferedReader(file) if 500 < len(text := orjson.loads(line)["text"]) < 20_000
        ]
    texts = texts[:: max(1, len(texts) // most)][:most]
    folder.mkdir()
    with (folder / "0.warc.gz").open("wb") as out:
        for number, text in enumerate(texts):
            article = "".join(f"<p>{html.escape(part)}</p>" for part in text.split("\n\n"))
            page = (
                f"<!doctype html><html><head><title>Page {number}</title><script>{_SCRIPT}</script></head><body>"
                f"<nav><ul>{_MENU}</ul></nav><main><article>{article}</article></main>"
                f"<footer><ul>{_MENU}</ul></footer></body></html>"
            )
            body = f"HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\n\r\n{page}".encode()
            head = (
                f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Record-ID: <urn:page:{number}>\r\n"
                f"WARC-Date: 2024-01-01T00:00:00Z\r\nWARC-Target-URI: http://site.example/{number}\r\n"
                "WARC-Identified-Payload-Type: text/html\r\nContent-Type: application/http; msgtype=response\r\n"
                f"Content-Length: {len(body)}\r\n\r\n"
            )
            out.write(gzip.compress(head.encode() + body + b"\r\n\r\n"))
    return len(texts)


if __name__ == "__main__":
    main()
