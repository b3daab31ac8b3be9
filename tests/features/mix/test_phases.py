"""Phases: each goes on where the one before it ended."""

import json
from collections import Counter
from pathlib import Path

import pytest

from corpus_ops.errors import DataError, RecipeError
from tests.support.chats import write_phases
from tests.support.corpus import cli, latest, manifest, prose, receipts, sha256, write_rows
from tests.support.real_files import read_pair
from tests.support.trainers import megatron_flags, megatron_samples

STABLE = {"tokens": 6000, "shares": {"web": 0.8, "code": 0.2}}
ANNEAL = {"tokens": 4000, "shares": {"web": 3, "code": 5, "qa": 2}}
HOLDOUT = {"holdout": {"validation": 0.1}, "pile_size": "4kB"}
BATCH = ("--global-batch-size", "4", "--seq-length", "32")


def phases(**changes):
    return {"shares": {}, "phases": {"stable": STABLE, "anneal": ANNEAL, **changes}}


def test_phases_have_their_shares_and_repeat_nothing_until_a_source_is_used_up(project, sources):
    release = sources.run(phases(), shuffle=HOLDOUT).release
    assert list(manifest(release)["splits"]) == ["stable", "anneal", "validation"]
    stable, anneal, held_out = (sources.documents(release, name) for name in manifest(release)["splits"])
    longest = max(size for _, _, size in stable + anneal)
    for documents, wanted in (
        (stable, {"web": 4800, "code": 1200}),
        (anneal, {"web": 1200, "code": 2000, "qa": 800}),
    ):
        tokens = Counter()
        for name, _, size in documents:
            tokens[name] += size
        assert tokens == pytest.approx(wanted, abs=longest)

    apart = {text for _, text, _ in held_out}
    for name, texts in sources.texts.items():
        line, left = [text for own, text, _ in stable + anneal if own == name], set(texts) - apart
        assert set(line) <= left
        for start in range(0, len(line), len(left)):
            epoch = line[start : start + len(left)]
            assert len(set(epoch)) == len(epoch)
    distinct = len(set(stable + anneal))
    assert distinct < len(stable + anneal), "qa is repeated"
    assert manifest(release)["documents"] == {
        "read": 256,
        "repeated": len(stable + anneal) - distinct,
        "written": len(stable + anneal + held_out),
        "dropped": {"sampled_out": 256 - distinct - len(apart)},
    }
    assert "### Phase anneal" in Path(release, "README.md").read_text()


def test_a_phase_that_starts_in_a_later_epoch_has_the_origins_of_its_tokens(project, sources):
    small = {"tokens": 600, "shares": {"qa": 1, "web": 0, "code": 0}}
    release = sources.run({"shares": {}, "phases": {"one": small, "two": small}, "max_epochs": 9}).release
    for number, (_, text, _) in enumerate(sources.documents(release, "two")):
        found = json.loads(cli("trace", release, "--split", "two", "--document", number, "--json").stdout)
        assert sources.texts["qa"][found["row"] - 1] == text
    assert list(json.loads(cli("why", release, found["origin"], "--json").stdout)["phases"]) == ["one", "two"]


def test_a_later_phase_leaves_earlier_ones_alone_and_another_change_is_reported(project, sources):
    write_rows(project.data / "qa" / "copies.jsonl", sources.texts["web"][:50])
    keys = {"dedup": {"exact": True}, "sources": dict(reversed(sources.keys.items()))}
    first = sources.run(phases(anneal={"tokens": 3000, "shares": {"web": 1, "qa": 0}}), **keys).release
    tokenized = receipts(project.root, "preprocess")
    second = sources.run(phases(last={"tokens": 500, "shares": {"code": 1}}), **keys).release
    assert receipts(project.root, "preprocess") == tokenized
    assert len({sha256(Path(release, "stable_text_document.bin")) for release in (first, second)}) == 1
    assert not manifest(second)["warnings"]
    assert json.loads(cli("diff", first, second, "--json").stdout)["phases"] == {
        "stable": "same",
        "anneal": "altered",
    }

    write_rows(project.data / "web" / "more.jsonl", [f"web {prose(n, 12)}" for n in range(50)])
    for _ in range(2):
        assert "the phase stable has other bytes than in corpus@" in project.cli().stdout
    assert "stable: altered" in cli("diff", second, latest(project.root, "corpus")).stdout


def test_adding_packs_alters_no_phase_and_a_new_validation_set_is_reported(project, sources):
    first = sources.run(phases(), shuffle=HOLDOUT).release
    sources.recipe(phases(), shuffle=HOLDOUT, pack={"length": 64})
    assert "other bytes" not in project.cli().stdout
    compared = json.loads(cli("diff", first, latest(project.root, "corpus"), "--json").stdout)
    assert compared["phases"] == {"stable": "same", "anneal": "same"}
    transitions = ("--phase-transition-iterations", "1,2")
    refused = cli("trace", first, "--step", 3, *BATCH[:2], *transitions, expect=2)
    assert "makes 3 phases" in refused.stderr

    write_rows(project.data / "qa" / "more.jsonl", [f"qa {prose(n, 12)}" for n in range(50)])
    assert "the validation set is not that of corpus@" in project.cli().stdout


def test_a_schedule_names_the_masked_phases_that_it_leaves_out(project):
    write_phases(project)
    assert "leaves out the phases with masked tokens: tuning." in project.cli(*BATCH).stdout


def test_max_epochs_counts_over_all_phases(sources):
    own = {"tokens": 1000, "shares": {"qa": 1, "web": 0, "code": 0}}
    sources.run({"shares": {}, "phases": {"one": own}})
    with pytest.raises(
        DataError, match=r"(?s)repeats qa more than mix.max_epochs.*together they take at most"
    ):
        sources.run({"shares": {}, "phases": {"one": own, "two": own, "three": own}})


def test_a_sample_scales_every_phase_down(project, sources):
    sources.recipe(phases())
    assert "phase anneal:" in project.cli("--sample", "15").stdout
    splits = manifest(latest(project.root, "corpus+sample"))["splits"]
    assert 0 < splits["anneal"]["tokens"] < 4000
    assert 0 < splits["stable"]["tokens"] < 6000


@pytest.mark.parametrize(
    ("mix", "message"),
    [
        ({**phases(), "tokens": 5}, "each phase has its own tokens"),
        ({**phases(), "output": "blend"}, "mix.output: a phase is always merged"),
        (phases(validation=STABLE), "this name is taken"),
        (phases(last={"tokens": 5, "shares": {"wbe": 1}}), "phases.last.shares.wbe"),
        (phases(anneal=STABLE), "mix.phases has no share for qa"),
    ],
)
def test_a_wrong_phase_is_refused(sources, mix, message):
    with pytest.raises(RecipeError, match=message):
        sources.run(mix)


def test_each_phase_has_its_arguments_and_the_same_transitions(project, sources):
    sources.recipe(phases(), shuffle=HOLDOUT)
    printed = project.cli(*BATCH).stdout
    release = latest(project.root, "corpus")
    steps = [
        (sum(size for *_, size in sources.documents(release, name)) - 1) // 128
        for name in ("stable", "anneal")
    ]
    for name in ("stable", "anneal"):
        flags = megatron_flags(printed.replace(f", phase {name}:", ":"))
        assert flags["--train-data-path"] == [f"{release}/{name}_text_document"]
        assert flags["--valid-data-path"] == [f"{release}/validation_text_document"]
        assert flags["--phase-transition-iterations"] == [str(steps[0])]
        assert flags["--train-samples"] == [str(4 * sum(steps))]


@pytest.mark.megatron
def test_megatron_draws_each_phase_in_its_shares_and_trace_finds_a_step(project, sources):
    sources.recipe(phases())
    printed = project.cli(*BATCH).stdout
    release, flags = latest(project.root, "corpus"), megatron_flags(printed.replace(", phase stable:", ":"))
    transition, total = int(flags["--phase-transition-iterations"][0]), int(flags["--train-samples"][0])
    sizes = {"stable": 4 * transition, "anneal": total - 4 * transition}
    for (name, size), first_step, settings in zip(
        sizes.items(), (1, transition + 1), (STABLE, ANNEAL), strict=True
    ):
        own = printed.replace(f", phase {name}:", ":")
        drawn, _, _ = megatron_samples(own, [size, 0, 0], 32, project.folder)
        answer = json.loads(
            cli("trace", release, "--split", name, "--samples", f"0-{size - 1}", "--json").stdout
        )
        shares = {source: each["tokens"] / (33 * size) for source, each in answer["sources"].items()}
        whole = sum(settings["shares"].values())
        assert shares == pytest.approx(
            {key: share / whole for key, share in settings["shares"].items()}, abs=0.04
        )

        documents = read_pair(Path(release, f"{name}_text_document"))
        for given in ((), ("--phase-transition-iterations", transition)):
            batch = cli("trace", release, "--step", first_step + 1, *BATCH[:2], *given, "--json")
            for sample, ids in zip(json.loads(batch.stdout)["samples"], drawn[4:8], strict=True):
                traced = []
                for piece in sample["documents"]:
                    assert piece["split"] == name
                    traced += documents[piece["document"]][0][piece["offset"] :][: piece["taken"]]
                assert traced[:32] == ids
