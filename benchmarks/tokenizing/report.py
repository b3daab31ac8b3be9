"""Saved figures as tables and a plot. Sections that were not run are left out."""

from collections.abc import Callable
from html import escape
from typing import Any

Saved = dict[str, Any]
Row = dict[str, float]

_LABELS = {
    "gpt2.ours": ("GPT-2", "corpus-ops preprocess"),
    "gpt2.gigatoken": ("GPT-2", "gigatoken 0.10, whole file"),
    "gpt2.datatrove": ("GPT-2", "datatrove 0.10.1"),
    "gpt2.bare": ("GPT-2", "tokenizers 1.0 alone, no reading or writing"),
    "bert.ours": ("BERT sentences", "corpus-ops preprocess"),
    "bert.nltk": ("BERT sentences", "NLTK 3.10.4 and tokenizers 0.22"),
    "large.one": ("GPT-2", "corpus-ops preprocess, 1 worker"),
    "large.two": ("GPT-2", "corpus-ops preprocess, 2 workers"),
    "large.tenth": ("GPT-2", "corpus-ops preprocess, 2 workers"),
    "large.run": ("GPT-2", "corpus-ops run, 2 workers"),
    "backends.gpt2": ("GPT-2", "corpus-ops preprocess, 1 worker"),
    "backends.gpt2_peer": ("GPT-2", "gigatoken 0.10, streaming"),
    "backends.neox": ("GPT-NeoX", "corpus-ops preprocess, 1 worker"),
    "backends.neox_peer": ("GPT-NeoX", "gigatoken 0.10, streaming"),
    "backends.bert": ("BERT documents", "corpus-ops preprocess, 1 worker"),
    "backends.bert_peer": ("BERT documents", "nanotoken 0.1, streaming"),
    "unseen.tenth": ("GPT-2, random words", "corpus-ops preprocess, 1 worker"),
    "unseen.whole": ("GPT-2, random words", "corpus-ops preprocess, 1 worker"),
}
_TOKENIZERS = {"gpt2": "GPT-2", "neox": "GPT-NeoX", "llama3": "Llama 3's rules", "bert": "BERT sentences"}


def _speed(row: Row) -> float:
    return row["text_bytes"] / 1e6 / row["cpu"]


def _faster(first: Row, second: Row) -> float:
    return _speed(first) / _speed(second)


# What is compared, the rows that it needs, how, and the unit.
_FIGURES: list[tuple[str, str, Callable[..., float], str]] = [
    ("GPT-2: speed per CPU-second over datatrove's", "gpt2.ours gpt2.datatrove", _faster, "x"),
    ("GPT-2: the same, over whole-file gigatoken's", "gpt2.ours gpt2.gigatoken", _faster, "x"),
    ("GPT-2: CPU over that of tokenizers alone", "gpt2.bare gpt2.ours", _faster, "x"),
    ("BERT sentences: speed over the plain loop's", "bert.ours bert.nltk", _faster, "x"),
    ("GPT-2 on 1 GB: speed over streaming gigatoken's", "backends.gpt2 backends.gpt2_peer", _faster, "x"),
    ("GPT-NeoX on 1 GB: the same", "backends.neox backends.neox_peer", _faster, "x"),
    ("BERT documents on 1 GB: over streaming nanotoken's", "backends.bert backends.bert_peer", _faster, "x"),
    ("CPU of `run` over that of `preprocess`", "large.two large.run", _faster, "x"),
    ("Speed of two workers over one's", "large.one large.two", lambda a, b: a["wall"] / b["wall"], "x"),
    ("The parent's share of the CPU", "large.two", lambda a: 100 * a["parent_cpu"] / a["cpu"], "%"),
    ("Memory of the largest process", "large.two", lambda a: a["largest"] / 1e6, " MB"),
    ("The same, at a tenth of the input", "large.tenth", lambda a: a["largest"] / 1e6, " MB"),
    ("`corpus-ops --help`", "start.help", lambda a: a["wall"], " s"),
]


def tables(saved: Saved) -> str:
    rows = _rows(saved)
    lines = [
        f"Measured on {saved['machine']}.",
        "",
        *_beside_release(saved["sections"].get("release")),
        "| Output | Tool | Text, MB | Runs | CPU, s | Wall, s | Memory, MB | MB per CPU-second |",
        "|---|---|--:|--:|--:|--:|--:|--:|",
    ]
    for key, (output, tool) in _LABELS.items():
        if row := rows.get(key):
            wall, memory = (f"{row['wall']:.1f}", f"{row['memory'] / 1e6:,.0f}") if row["wall"] else ("", "")
            lines.append(
                f"| {output} | {tool} | {row['text_bytes'] / 1e6:,.0f} | {row['runs']} | {row['cpu']:.1f} "
                f"| {wall} | {memory} | {_speed(row):.3g} |"
            )
    lines += ["", "| Figure | Measured |", "|---|--:|"]
    for what, keys, compute, unit in _FIGURES:
        if all(key in rows for key in keys.split()):
            value = compute(*(rows[key] for key in keys.split()))
            lines.append(f"| {what} | {value:.3g}{unit} |")
    notes = [
        f"With {_LABELS[key][1].partition(',')[0]}, "
        f"{row['differing']:,} of {row['sequences']:,} sequences differ from ours."
        for key, row in rows.items()
        if "differing" in row
    ]
    if two := rows.get("large.two"):
        notes.append(f"The process that reads takes {two['eldest_cpu'] / two['cpu']:.0%} of the CPU.")
    return "\n".join([*lines, "", *notes]).strip()


def _beside_release(rows: dict[str, Row] | None) -> list[str]:
    if not rows:
        return []
    lines = [
        "| Command | Tokenizer | Runs | MB per CPU-second | Times the first release | Times gigatoken "
        "| Start-up, s | First release's, s | Largest process, MB |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for key in (key.removesuffix(".new") for key in rows if key.endswith(".new")):
        command, tokenizer = key.split(".")
        new, old, peer = rows[f"{key}.new"], rows[f"{key}.old"], rows.get(f"{key}.gigatoken")
        lines.append(
            f"| `{command}` | {_TOKENIZERS[tokenizer]} | {new['runs']} | {_speed(new):.3g} | {_faster(new, old):.2f} "
            f"| {f'{_faster(new, peer):.2f}' if peer else ''} | {new['start']:.1f} | {old['start']:.1f} "
            f"| {new['largest'] / 1e6:.0f} |"
        )
    return [*lines, ""]


def plot(saved: Saved) -> str:
    """Bars of speed for the tools that do the whole job."""
    rows = _rows(saved)
    keys = [key for key in _LABELS if key in rows and key.startswith(("gpt2", "bert")) and key != "gpt2.bare"]
    longest = max((_speed(rows[key]) for key in keys), default=1)
    shapes = [
        '<text x="16" y="28" font-weight="bold">MB of text per CPU-second, from .jsonl.zst to tokens</text>'
    ]
    y, group = 36, None
    for key in keys:
        output, tool = _LABELS[key]
        if output != group:
            y, group = y + 34, output
            shapes.append(
                f'<text x="16" y="{y - 8}" font-weight="bold" fill="#57606a">{escape(output)}</text>'
            )
        speed = _speed(rows[key])
        width = max(1, 380 * speed / longest)
        colour = "#0969da" if key.endswith("ours") else "#8c959f"
        shapes += [
            f'<text x="270" y="{y + 15}" text-anchor="end">{escape(tool)}</text>',
            f'<rect x="280" y="{y}" width="{width:.1f}" height="20" fill="{colour}"/>',
            f'<text x="{286 + width:.1f}" y="{y + 15}">{speed:.3g}</text>',
        ]
        y += 26
    size = f'width="720" height="{y + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])


def _rows(saved: Saved) -> dict[str, Row]:
    return {
        f"{section}.{name}": row for section, rows in saved["sections"].items() for name, row in rows.items()
    }
