"""A mock of P3, and what must come of it. Nothing here uses the product's rules.

expected = write_p3(folder)                                              # a few configs, made-up rows
expected = write_p3(folder, all_configs(shared), real_rows(shared))      # all 660
"""

import csv
import itertools
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq


class Config(NamedTuple):
    name: str
    dataset: str
    trained: bool  # whether its train rows go to train, and not to evaluation
    parts: tuple


ALL = ("train", "validation", "test")

# `trained` is that of the neox mixture.
FEW_CONFIGS = (
    Config("ag_news_classify", "ag_news", True, ("train", "test")),
    Config("cos_e_v1.11_rationale", "cos_e_v1.11", True, ("train", "validation")),
    Config("imdb_Movie_Expressed_Sentiment", "imdb", True, ("train", "test", "unsupervised")),
    Config("quail_no_prompt_text", "quail", True, ("train", "validation", "challenge")),
    Config("super_glue_rte_GPT_3_style", "super_glue_rte", False, ALL),
    Config("super_glue_rte_GPT_3_style_score_eval", "super_glue_rte", False, ALL),
    Config("wiki_bio_who", "wiki_bio", True, ("train", "val", "test")),
)
MADE_UP_ROWS = (
    ("The ferry left at noon.\n\nDid it leave in the morning?", "No"),
    ('Is "café au lait" a drink?  Answer in a word.', "Yes"),
    ("Name the largest planet.", "Jupiter,\nby far"),
)

_MORE_PARTS = {"wiki_bio": ("val",), "quail": ("challenge",), "imdb": ("unsupervised",)}
_SPLIT_OF = {"validation": "validation", "val": "validation", "test": "test"}


@dataclass
class Expected:
    documents: dict = field(default_factory=lambda: defaultdict(list))  # split -> texts, no two alike
    dropped: Counter = field(default_factory=Counter)  # reason -> rows
    datasets: dict = field(default_factory=lambda: defaultdict(Counter))  # data set -> split -> documents
    files: dict = field(default_factory=dict)  # path -> split, for the files that are read
    unread: list = field(default_factory=list)  # paths of challenge and unsupervised files
    read: int = 0


def all_configs(shared, mixture="neox"):
    with (shared / "p3" / "configs.tsv").open(newline="") as file:
        table = list(csv.DictReader(file, delimiter="\t"))
    configs = []
    for row in table:
        name, dataset = row["config"], row["dataset"]
        if mixture == "neox":
            trained = row["neox_bucket"] != "others" or dataset in ("cos_e_v1.11", "race_middle")
        else:
            joins = row["first_mixture"]
            trained = bool(joins) and mixture.startswith(joins) and not name.endswith("_score_eval")
        parts = tuple(part for part in ALL if row[f"{part}_rows"]) + _MORE_PARTS.get(dataset, ())
        configs.append(Config(name, dataset, trained, parts))
    return configs


def real_rows(shared):
    rows = map(json.loads, (shared / "p3" / "rows.jsonl").read_bytes().splitlines())
    return [(row["inputs_pretokenized"].strip(), row["targets_pretokenized"].strip()) for row in rows]


def write_p3(folder, configs=FEW_CONFIGS, rows=MADE_UP_ROWS, layout="parquet", per_file=3):
    """`rows` are (prompt, target), dealt out in turn. Each file gets `per_file` good rows, and some bad."""
    expected, supply = Expected(), itertools.cycle(rows)
    for config in configs:
        for part in config.parts:
            home = "train" if config.trained else "evaluation"
            split = home if part == "train" else _SPLIT_OF.get(part)
            tag = f"{config.name} {part}"
            records, documents, dropped = _rows(config, part, tag, itertools.islice(supply, per_file))
            path = _write(Path(folder), config, part, records, layout)
            if split is None:
                expected.unread.append(path)
                continue
            expected.files[path] = split
            expected.read += len(records)
            expected.documents[split] += documents
            expected.datasets[config.dataset][split] += len(documents)
            expected.dropped.update(dropped)
    (Path(folder) / "README.md").write_text("# A mock of P3\n")
    return expected


def _rows(config, part, tag, pairs):
    records, documents, dropped = [], [], []
    for number, (prompt, target) in enumerate(pairs):
        prompt = f"[{tag} {number}] {prompt}"  # so that a row in the wrong split cannot pass for another
        padding = ("", " \n", "\n\n ")[number % 3]
        records.append((padding + prompt + padding, padding + target + padding, True))
        documents.append(prompt + "\n" + target)
        if config.name.endswith("_score_eval"):
            records.append((prompt, "a wrong answer", False))
            dropped.append("wrong_answer")
    if part == "test" and config.dataset.startswith("super_glue"):
        records.append((f"[{tag}] A question whose answer is hidden", "\n<NO LABEL>", True))
        dropped.append("no_label")
    if part == "train" and config.dataset == "ag_news":
        records.append((" \n", "", True))
        dropped.append("empty")
    return records, documents, dropped


def _write(folder, config, part, records, layout):
    prompts, targets, correct = map(list, zip(*records, strict=True))
    ids = pa.array([[7, 1]] * len(records), pa.list_(pa.int32()))
    columns = {"inputs": ids, "inputs_pretokenized": prompts, "targets": ids, "targets_pretokenized": targets}
    if config.name.endswith("_score_eval"):
        columns |= {"idx": ids, "is_correct": correct, "weight": [1.0] * len(records)}
    table = pa.table(columns)
    name = {"parquet": f"{part}-00000-of-00001.parquet", "arrow": f"{part}/data-00000-of-00001.arrow"}[layout]
    file = folder / config.name / name
    file.parent.mkdir(parents=True, exist_ok=True)
    if layout == "parquet":
        pq.write_table(table, file)
    else:
        # As save_to_disk does: the stream format, beside files that describe it.
        with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        file.with_name("state.json").write_text(json.dumps({"_data_files": [{"filename": file.name}]}))
        file.with_name("dataset_info.json").write_text("{}")
        (folder / config.name / "dataset_dict.json").write_text(json.dumps({"splits": config.parts}))
    return f"{config.name}/{name}"
