"""The built-in `dclm` on one whole crawl and 50 nodes, worked out from the costs that dclm_costs measures."""

from typing import NamedTuple

from benchmarks.dclm_costs import BANDS, CLEANED, DISTINCT, Cost
from benchmarks.harness import table
from corpus_ops.features.dedup_lines import BUCKETS
from corpus_ops.notation import show_size

NETWORK = 1e9  # bytes a second, for each machine
FILES, PAGES, DOWNLOAD = 90_000, 3e9, 90e12
HTML_SIZE = 164_000  # bytes a page: CC-MAIN-2024-51 has 394 TiB in 2.64 billion

_NODES, _CORES = 50, 64  # Each node has one job.
_FEWER_CORES = 16
_SELECTED = 0.1


class Costs(NamedTuple):
    """By stage."""

    per_page: dict[str, Cost]
    per_text: dict[str, Cost]
    per_row: dict[str, Cost]
    per_file: dict[str, Cost]
    merging: float  # bytes a second


class _Step(NamedTuple):
    title: str
    cost: Cost
    jobs: int  # how many work on it at once

    def seconds(self, cores: int = _CORES) -> float:
        return (self.cost.serial + self.cost.shared / cores) / self.jobs


def estimate(costs: Costs) -> str:
    passing, lasting = _steps(costs)
    steps = [*passing, *lasting]
    total = sum(step.seconds() for step in steps)
    rows = []
    for step in steps:
        seconds, cost = step.seconds(), step.cost
        figures = [f"{seconds / 60:.1f}", f"{seconds / total:.1%}", f"{cost.size / 1e9:,.0f}"]
        rows.append([step.title, str(step.jobs), *figures, f"{round(cost.files, -4):,.0f}"])
    longest = max((step for step in steps if step.jobs == 1), key=_Step.seconds)
    size, files = sum(step.cost.size for step in lasting), sum(step.cost.files for step in steps)
    return (
        f"{table(['Stages', 'Jobs', 'Minutes', 'Share', 'Written, GB', 'Files'], rows)}\n\n"
        f"That is about {total / 3600:.1f} hours and {files / 1e6:.1f} million files, receipts included. The first two "
        f"rows' data is deleted as soon as\nit is read, so the store needs {show_size(size)} beside the chunks in "
        f"flight. The longest serial stage is {longest.title}, with {longest.seconds() / 60:.0f} minutes.\n"
        f"In a job of {_FEWER_CORES} cores it would take {longest.seconds(_FEWER_CORES) / 60:.0f}."
    )


def _steps(costs: Costs) -> tuple[list[_Step], list[_Step]]:
    """Those whose files are deleted at once, and the others."""
    cleaned = PAGES * CLEANED
    distinct = cleaned * DISTINCT
    selected = distinct * _SELECTED

    def for_files(*stages: str) -> Cost:
        return sum((costs.per_file[stage] * FILES for stage in stages), Cost())

    def for_texts(documents: float, *stages: str) -> Cost:
        return sum((costs.per_text[stage] * documents for stage in stages), for_files(*stages))

    def for_rows(stage: str) -> Cost:
        return costs.per_row[stage] * PAGES + Cost(files=for_files(stage).files)

    download = Cost(serial=DOWNLOAD / NETWORK, size=DOWNLOAD, files=2 * FILES)
    extract = costs.per_page["decompress"] * PAGES + for_files("decompress")
    clean = Cost(shared=costs.per_page["clean"].shared * PAGES, size=costs.per_text["clean"].size * cleaned)
    # Every partition of the lines opens files of every chunk, and every chunk those of every partition.
    openings = Cost(shared=for_files("match_lines", "cut_lines").shared * (BUCKETS - 1))
    lines = (
        for_texts(distinct, "hash_lines", "match_lines", "cut_lines") + for_files("quote_lines") + openings
    )
    tokens = costs.per_text["preprocess"].size * selected
    provenance = for_rows("provenance")
    release = tokens + costs.per_text["export"].size * selected + provenance.size
    merge = Cost(serial=tokens / costs.merging + for_files("merge").shared, size=tokens)
    passing = [_Step("`download`", download, _NODES), _Step("`decompress`, which extracts", extract, _NODES)]
    return passing, [
        _Step("`clean`", clean + for_files("clean"), _NODES),
        _Step("`annotate`, `sign`", for_texts(cleaned, "annotate_quality", "sign"), _NODES),
        _Step("`match`", for_rows("match") * BANDS, BANDS),
        _Step("`resolve`", for_rows("resolve"), 1),
        _Step("Those of `dedup_lines`", lines, _NODES),
        _Step("`select`", for_rows("select"), 1),
        _Step("`export`, `preprocess`", for_texts(selected, "export", "preprocess"), _NODES),
        _Step("`merge`", merge, 1),
        _Step("`provenance`", provenance, 1),
        _Step("Publishing, which reads the release", Cost(serial=release / NETWORK), 1),
        _Step("Planning, and the checks between rounds", for_files("command"), 1),
    ]
