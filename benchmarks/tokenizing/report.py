"""The figures as tables and a plot. Sections that were not run are left out."""

from html import escape

from benchmarks.harness import table
from benchmarks.tokenizing.sections import Row

# The output, the tool, and the row of ours that a peer's is compared with.
_BESIDE_PEERS = {
    "gpt2.ours": ("GPT-2", "corpus-ops preprocess", None),
    "gpt2.gigatoken": ("GPT-2", "gigatoken 0.10, whole file", "gpt2.ours"),
    "gpt2.datatrove": ("GPT-2", "datatrove 0.10.1", "gpt2.ours"),
    "gpt2.bare": ("GPT-2", "tokenizers 1.0 alone, no reading or writing", "gpt2.ours"),
    "bert.ours": ("BERT sentences", "corpus-ops preprocess", None),
    "bert.nltk": ("BERT sentences", "NLTK 3.10.4 and tokenizers 0.22", "bert.ours"),
    "backends.gpt2": ("GPT-2, 1 GB", "corpus-ops preprocess", None),
    "backends.gpt2_peer": ("GPT-2, 1 GB", "gigatoken 0.10, streaming", "backends.gpt2"),
    "backends.neox": ("GPT-NeoX, 1 GB", "corpus-ops preprocess", None),
    "backends.neox_peer": ("GPT-NeoX, 1 GB", "gigatoken 0.10, streaming", "backends.neox"),
    "backends.bert": ("BERT documents, 1 GB", "corpus-ops preprocess", None),
    "backends.bert_peer": ("BERT documents, 1 GB", "nanotoken 0.1, streaming", "backends.bert"),
}
_ALONE = {
    "large.one": "`preprocess`, 1 worker",
    "large.two": "`preprocess`, 2 workers",
    "large.tenth": "The same on a tenth",
    "unseen.whole": "`preprocess`, 1 worker, random words",
    "unseen.tenth": "The same on a tenth",
}
_PLOTTED = ["gpt2.ours", "gpt2.gigatoken", "gpt2.datatrove", "bert.ours", "bert.nltk"]


def tables(rows: dict[str, Row]) -> str:
    beside_peers = []
    for key, (output, tool, ours) in _BESIDE_PEERS.items():
        if key in rows:
            row = rows[key]
            ratio = f"{rows[ours].speed / row.speed:.3g}" if ours else ""
            memory = f"{row.run.memory / 1e6:,.0f}" if row.run.memory else ""
            beside_peers.append([output, tool, f"{row.speed:.3g}", ratio, memory])
    alone = []
    for key, what in _ALONE.items():
        if key in rows:
            run = rows[key].run
            alone.append([what, f"{run.cpu:.1f}", f"{run.wall:.1f}", f"{run.memory / 1e6:,.0f}"])
    parts = [
        table(["Output", "Tool", "MB per CPU-second", "Ours over it", "Memory, MB"], beside_peers),
        table(["GPT-2, 1 GB", "CPU, s", "Wall, s", "Memory, MB"], alone),
    ]
    if "large.two" in rows:
        two = rows["large.two"].run
        parts.append(
            f"With two workers, the process that reads takes {two.eldest_cpu / two.cpu:.0%} of the CPU."
        )
    return "\n\n".join(parts)


def plot(rows: dict[str, Row]) -> str:
    """Bars of speed for the tools that do the whole job."""
    keys = [key for key in _PLOTTED if key in rows]
    longest = max((rows[key].speed for key in keys), default=1)
    shapes = [
        '<text x="16" y="28" font-weight="bold">MB of text per CPU-second, from .jsonl.zst to tokens</text>'
    ]
    y, group = 36, None
    for key in keys:
        output, tool, _ = _BESIDE_PEERS[key]
        if output != group:
            y, group = y + 34, output
            shapes.append(
                f'<text x="16" y="{y - 8}" font-weight="bold" fill="#57606a">{escape(output)}</text>'
            )
        speed = rows[key].speed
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
