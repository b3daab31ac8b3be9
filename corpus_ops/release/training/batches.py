"""`trace --step` and `--samples`: the documents that samples were cut from."""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from corpus_ops.documents.splits import phases_of
from corpus_ops.engine.store.releases import Manifest, Release
from corpus_ops.errors import RecipeError
from corpus_ops.notation import count_of, show_size
from corpus_ops.release.insight.arrays import Numbers
from corpus_ops.release.insight.exports import shards_of
from corpus_ops.release.insight.lookups import Answer, trace_many
from corpus_ops.release.insight.tokens import StoredPair, TokenReader, by_file
from corpus_ops.release.training.caches import PairOrder, TrainingRun
from corpus_ops.release.training.choice import choose_run, describe
from corpus_ops.release.training.evidence import OtherDataError, pair_of
from corpus_ops.release.training.iterations import Iteration
from corpus_ops.release.training.phases import has_masks

_ROLES = {"train": "train", "validation": "valid", "valid": "valid", "test": "test"}
_MOST_SAMPLES = 100_000
_EXCERPT_TOKENS = 32
_CHECK_THE_STEP = (
    "Check the step and the batch size. If the trainer had --phase-transition-iterations, give that too."
)
# A shard is unpacked from its start, so on a large corpus one batch would mean reading nearly all of the text.
_QUICK_EXPORTS = 200_000_000

_Piece = tuple[
    int, Answer
]  # A sample's index among those asked for, and what one document gave to that sample.


def trace_samples(
    release: Release,
    wanted: range | Iteration,
    *,
    split: str | None = None,
    folder: str | None = None,
    run_hash: str | None = None,
    urls: bool = False,
    texts: bool = True,
) -> Answer:
    """The documents in some samples, or in one iteration's batch. The result is what `--json` prints.

    With `urls`, the exported files are read however large they are.
    """
    if not any(entry["prefixes"] for entry in release.manifest["splits"].values()):
        raise RecipeError("this release has no tokens, so no trainer has an index of it. Give --document.")
    phases = phases_of(release.manifest)
    phase = split if split in phases else None
    role = "train" if phase else _ROLES.get(split or "train")
    if role is None:
        raise RecipeError(
            "with --step or --samples, --split is the trainer's: train, validation, test or a phase."
        )
    tokens = TokenReader(release)

    @functools.cache
    def matched(member: PairOrder) -> StoredPair:
        return pair_of(member, release, tokens)

    def run_of(phase: str | None, phase_size: int | None = None) -> TrainingRun:
        return choose_run(release, role, folder, run_hash, matched, phase_size, phase)

    notes = []
    if isinstance(wanted, Iteration):
        if role != "train" and (wanted.transitions or len(wanted.schedule) > 1):
            raise RecipeError("phases and schedules apply to the train split alone. Give --samples A-B.")
        # Megatron's schedule has only the phases that it can read.
        phases = [name for name in phases if not has_masks(release.manifest["splits"][name])]
        if phases and role == "train" and not phase and not run_hash:
            if not wanted.transitions:
                wanted = _with_transitions(wanted, phases, run_of)
            if len(wanted.transitions) >= len(phases):
                raise RecipeError(
                    f"--phase-transition-iterations makes {len(wanted.transitions) + 1} phases, but Megatron can read "
                    f"{len(phases)} of this release: {', '.join(phases)}. Name the step's phase with --split PHASE."
                )
            phase = phases[wanted.phase_number]
            notes.append(
                f"step {wanted.number:,} is step {wanted.number - wanted.phase_start:,} of the phase {phase}."
            )
        run = run_of(phase, wanted.phase_size)
        samples = _samples_of(wanted, run)
    else:
        run = run_of(phase)
        samples = wanted
    if samples.stop > run.samples:
        raise RecipeError(
            f"there is no sample {samples.stop - 1}: the run has {count_of(run.samples, 'sample')}, counted from 0. "
            + _CHECK_THE_STEP
        )
    if len(samples) > _MOST_SAMPLES:
        raise RecipeError(f"that is {len(samples):,} samples. Ask for at most {_MOST_SAMPLES:,} at a time.")

    found: list[Answer] = [{"sample": sample, "documents": []} for sample in samples]
    split_of = {}
    for name, entry in release.manifest["splits"].items():
        split_of.update(dict.fromkeys(entry["prefixes"], name))
    pieces: dict[str, list[_Piece]] = {}  # By the release's split.
    if run.members[0].is_fim:
        notes.append(
            "this run used fill in the middle. These are each sample's documents as they were read: the trainer then "
            "rearranged some at random, and cut or padded the sample's end."
        )
    members, numbers = run.route(np.arange(samples.start, samples.stop))
    for number in sorted(set(members.tolist())):
        member = run.members[number]
        own = np.flatnonzero(members == number)
        try:
            pair = matched(member)
        except OtherDataError as doubt:
            notes.append(
                f"a part of the blend, with {count_of(len(own), 'sample')} here, is other data: {doubt}."
            )
            for at in own.tolist():
                found[at]["other_data"] = member.path
        else:
            own_pieces = _pieces(member, pair, tokens, numbers[own], own)
            pieces.setdefault(split_of[pair.prefix], []).extend(own_pieces)

    for name, own_pieces in pieces.items():
        documents = sorted({piece["document"] for _, piece in own_pieces})
        size = _export_size(release, name, documents)
        exports = urls or size <= _QUICK_EXPORTS
        if not exports:
            notes.append(
                f"URLs are left out. Add --urls to read them from {show_size(size)} of exported text."
            )
        traced = trace_many(release, name, documents, exports=exports, texts=texts)
        by_number = dict(zip(documents, traced, strict=True))
        for at, piece in own_pieces:
            found[at]["documents"].append(by_number[piece["document"]] | piece)
    has_more_pairs = any(len(release.manifest["splits"][name]["prefixes"]) > 1 for name in pieces)
    if not run.blend and has_more_pairs:
        notes.append(
            "this run read one pair of several. If it was part of a blend, these are that pair's samples and not "
            "the step's: a blend's order is saved only by Megatron, with --data-cache-path."
        )
    about = {"hash": run.hash, "index_cache": run.store.root, "description": describe(run)}
    groups = _groups(release.manifest)
    return {
        "run": about,
        "samples": found,
        "sources": _sums(found, lambda piece: piece["source"]),
        "groups": _sums(found, lambda piece: groups[piece["prefix"]]) if groups else None,
        "notes": notes,
    }


def _with_transitions(
    iteration: Iteration, phases: list[str], run_of: Callable[[str], TrainingRun]
) -> Iteration:
    """With the transitions before the step. Megatron sizes each phase's cache for that phase, so they follow."""
    _, batch_size = iteration.schedule[0]
    transitions, end = [], 0
    for phase in phases[:-1]:
        planned = run_of(phase).planned
        if not planned or planned % batch_size or len(iteration.schedule) > 1:
            raise RecipeError(
                f"the cache does not tell at which step the phase {phase} ended. Check the batch size, and give "
                "--phase-transition-iterations. For a training on one phase alone, give --split PHASE."
            )
        end += planned // batch_size
        if iteration.number <= end:
            break
        transitions.append(end)
    return dataclasses.replace(iteration, transitions=transitions)


def _samples_of(iteration: Iteration, run: TrainingRun) -> range:
    samples = iteration.samples(run.members[0].length)
    # The cache holds whole epochs, so it can have an answer for samples that the trainer never reached.
    if run.planned and samples.start >= run.planned:
        raise RecipeError(
            f"there is no sample {samples.start} in this run: it was planned for {count_of(run.planned, 'sample')}. "
            + _CHECK_THE_STEP
        )
    return samples


def _pieces(
    member: PairOrder, pair: StoredPair, tokens: TokenReader, samples: Numbers, places: Numbers
) -> list[_Piece]:
    """The pieces of some of one member's samples. `places` has those samples' indexes among all that were asked for."""
    sample, sequence, start, end = member.pieces(samples)
    taken = np.maximum(np.minimum(end, pair.lengths.numbers(sequence)) - start, 0)
    # A sample has one more token than its length, the last label. GPT-NeoX cuts off whatever is beyond.
    before = taken.cumsum() - taken
    before_in_sample = before - before[np.searchsorted(sample, sample)]
    taken = np.minimum(taken, member.length + 1 - before_in_sample)
    sample, sequence, start, taken = (column[taken > 0] for column in (sample, sequence, start, taken))
    documents = pair.documents_of(sequence)
    firsts = pair.starts(sequence) + start
    offsets = firsts - pair.document_starts(documents)
    excerpts = pair.ids.slices(firsts, firsts + np.minimum(taken, _EXCERPT_TOKENS))
    pieces = []
    for index, ids in enumerate(excerpts):
        piece = {
            "document": int(documents[index]) + pair.first_document,
            "offset": int(offsets[index]),
            "taken": int(taken[index]),
            "excerpt": tokens.decoder.decode(ids.tolist()),
        }
        pieces.append((int(places[sample[index]]), piece))
    return pieces


def _export_size(release: Release, split: str, documents: list[int]) -> int:
    """The bytes of the exported shards that hold these documents."""
    shards = shards_of(release, split)
    if not shards:
        return 0
    counts = [len(shard.documents) for shard in shards]
    return sum(shards[number].size for number, _, _ in by_file(counts, np.array(documents)))


def _groups(manifest: Manifest) -> dict[str, str]:
    """Each pair's value of `mix.by`, by prefix. It is empty for a merged mix, which has one pair for all values."""
    mix = manifest["recipe"].get("mix")
    groups: dict[str, str] = {}
    if mix and mix["by"] and mix["output"] == "blend":
        for value, member in manifest["mix"].items():
            for prefixes in member["prefixes"].values():
                groups.update(dict.fromkeys(prefixes, value))
    return groups


def _sums(samples: list[Answer], name_of: Callable[[Answer], str]) -> dict[str, Any]:
    """The distinct documents and the tokens in the samples, under the name that `name_of` gives each piece."""
    documents: dict[str, set[tuple[str, int]]] = defaultdict(set)
    tokens: Counter[str] = Counter()
    for sample in samples:
        for piece in sample["documents"]:
            name = name_of(piece)
            documents[name].add((piece["split"], piece["document"]))
            tokens[name] += piece["taken"]
    return {
        name: {"documents": len(documents[name]), "tokens": count} for name, count in tokens.most_common()
    }
