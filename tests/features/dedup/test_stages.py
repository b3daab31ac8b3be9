import random
import struct
from collections import Counter

import pytest

from corpus_ops.errors import DataError
from corpus_ops.features.dedup.match import partitions
from tests.features.dedup.driver import run
from tests.support.corpus import flip_a_bit, stored, write_rows
from tests.support.near_copies import jaccard, prose, python_sources, redpajama, shingles, words


@pytest.fixture
def rng():
    return random.Random(4)


def chain(rng, length, step=14):
    """Windows of 200 words that slide along one text: 0.86 to the next, 0.74 to the one after."""
    text = words(rng, 200 + step * length)
    return [" ".join(text[start : start + 200]) for start in range(0, step * length, step)]


def unrelated(texts, shingle):
    """Those that share little with any before them, with their shingles."""
    seen, kept = set(), []
    for text in texts:
        found = shingles(text, shingle)
        if len(found) > 50 and len(found & seen) < 0.5 * len(found):
            kept.append((text, found))
        seen |= found
    return kept


@pytest.mark.parametrize("shingle", ["words", "chars"])
@pytest.mark.parametrize("sample", ["redpajama", "python"])
def test_planted_copies_in_real_text(tmp_path, request, rng, sample, shingle):
    texts = redpajama(request.getfixturevalue("shared")) if sample == "redpajama" else python_sources()
    originals = unrelated([text[:1_800] for text in rng.sample(texts, 700)], shingle)
    assert len(originals) > 500
    copies = []
    for text, _ in originals:
        cut = int(len(text) * rng.choice([0.005, 0.02, 0.03, 0.04, 0.045, 0.1, 0.2, 0.25, 0.3]))
        start = rng.choice([0, len(text) - cut, rng.randrange(len(text) - cut)])
        copies.append(text[:start] + prose(rng, cut // 9) + text[start + cut :])
    chunks = [[text for text, _ in originals], copies, [text for text, _ in originals[::5]] + copies[::5]]

    removed = run(tmp_path, *chunks, shingle=shingle).removed

    assert not [row for file, row in removed if file == 0]
    assert sum(file == 2 for file, _ in removed) == len(chunks[2])
    true = [
        jaccard(found, shingles(copy, shingle)) for (_, found), copy in zip(originals, copies, strict=True)
    ]
    close = [row for row, value in enumerate(true, 1) if value >= 0.9]
    assert len(close) > 100
    assert sum(value < 0.65 for value in true) > 100
    assert sum((1, row) in removed for row in close) >= 0.99 * len(close)
    for (file, row), ((keeper_file, keeper_row), score) in removed.items():
        pair = chunks[file][row - 1], chunks[keeper_file][keeper_row - 1]
        value = jaccard(*(shingles(text, shingle) for text in pair))
        assert value >= 0.65
        assert score == pytest.approx(value, abs=0.15)


def test_a_chain_does_not_collapse(tmp_path, rng):
    texts = chain(rng, 300)
    removed = run(tmp_path, texts).removed
    assert 120 < len(removed) < 190
    assert all(row - keeper_row <= 2 for (_, row), ((_, keeper_row), _) in removed.items())


def test_a_shared_template_does_not_collapse_and_hides_no_copies(tmp_path, rng):
    template = prose(rng, 150)
    pages = [f"{template} {prose(rng, 50)}" for _ in range(3_000)]
    copies = [f"{page.rsplit(' ', 9)[0]} {prose(rng, 9)}" for page in pages[-1_000:]]
    assert jaccard(shingles(pages[0]), shingles(pages[1])) == pytest.approx(0.58, abs=0.01)
    assert jaccard(shingles(pages[-1]), shingles(copies[-1])) == pytest.approx(0.91, abs=0.01)
    removed = run(tmp_path, pages, copies).removed
    assert len(removed) >= 990
    assert all(keeper == (0, 2_000 + row) for (_, row), (keeper, _) in removed.items())


def test_a_crowd_of_near_copies_leaves_one(tmp_path, rng):
    text = prose(rng, 200)
    result = run(tmp_path, [f"{text} {prose(rng, 4)}" for _ in range(2_000)])
    assert len(result.removed) == 1_999
    assert [cluster["size"] for cluster in result.clusters] == [2_000]


def test_a_crowd_goes_even_if_its_first_members_go_for_another(tmp_path, rng):
    text = words(rng, 300)
    outsider = " ".join(text[:200])
    first = [" ".join([*text[14:214], *words(rng, 2)]) for _ in range(40)]
    crowd = [" ".join([*text[36:236], *words(rng, 2)]) for _ in range(2_000)]
    assert len(run(tmp_path, [outsider, *first], crowd).removed) > 2_000


def test_copies_of_a_dropped_document_name_the_keeper_that_stays(tmp_path, rng):
    one, other = chain(rng, 2, step=8)
    removed = run(tmp_path, [one], [other, other], [other.upper(), one]).removed
    score = removed[1, 1][1]
    assert score < 1
    assert removed == {**dict.fromkeys([(1, 1), (1, 2), (2, 1)], ((0, 1), score)), (2, 2): ((0, 1), 1.0)}


def test_the_keeper_is_the_earliest_that_stays(tmp_path, rng):
    triples = [chain(rng, 3, step=15) for _ in range(60)]
    removed = run(tmp_path, *([triple[place] for triple in triples] for place in (0, 2, 1))).removed
    keepers = Counter(removed[2, row][0][0] for row in range(1, 61) if (2, row) in removed)
    assert keepers[0] >= 50


def test_exact_only_documents_go_only_as_exact_copies(tmp_path, rng):
    one, other = chain(rng, 2, step=2)
    removed = run(tmp_path, [one], [other, one.upper(), one, other], [other], exact={1}).removed
    assert removed == {(1, 3): ((0, 1), 1.0), (1, 4): ((1, 1), 1.0), (2, 1): ((1, 1), 1.0)}
    assert run(tmp_path, [one, other], [one], exact={0, 1}, partitions=2).removed == {(1, 1): ((0, 1), 1.0)}


@pytest.mark.parametrize("shingle", ["words", "chars"])
def test_texts_without_shingles_or_spaces_do_not_collapse(tmp_path, rng, shingle):
    footer = prose(rng, 150)
    han = ["".join(chr(rng.randrange(0x4E00, 0x9FA0)) for _ in range(900)) for _ in range(40)]
    texts = ["", " ", "\n", "a + b", "a - b", "A B", "\0", *("!?." * n for n in range(1, 30)), *han[:20]]
    texts += [f"{text} {footer}" for text in han[20:]] + [str(n) for n in range(50)]
    removed = run(tmp_path, texts, ["a - b", "!?.", "", han[0][:-5]], shingle=shingle).removed
    assert {gone: keeper for gone, (keeper, _) in removed.items()} == {
        (1, 1): (0, 5),
        (1, 2): (0, 8),
        (1, 4): (0, texts.index(han[0]) + 1),
    }


@pytest.mark.parametrize(("threshold", "goes"), [(0.05, 3), (0.4, 3), (0.8, 2), (1.0, 1)])
def test_thresholds(tmp_path, rng, threshold, goes):
    text = words(rng, 300)
    texts = [" ".join(text[start : start + 200]) for start in (0, 0, 6, 50)]
    assert len(run(tmp_path, [*texts, prose(rng, 200)], threshold=threshold).removed) == goes


def test_bytes_do_not_depend_on_frames_workers_memory_or_partitions(tmp_path, rng):
    template = prose(rng, 60)
    texts = [f"{template} {prose(rng, rng.randint(1, 12))}" for _ in range(4_500)] + chain(rng, 300)
    texts += rng.choices(texts, k=500)
    rng.shuffle(texts)
    chunks = texts[:4_500], [], texts[4_500:]

    plain = run(tmp_path, *chunks)
    tight = run(tmp_path, *chunks, options={"memory": 141_000_000}, shard_size="40kB")
    divided = run(tmp_path, *chunks, partitions=15, options={"workers": 2})
    assert 1_000 < len(plain.removed) < 5_000
    assert plain.digests("match") == tight.digests("match")
    assert plain.total("comparisons") == tight.total("comparisons") == divided.total("comparisons")
    for stage in ("sign", "resolve"):
        assert plain.digests(stage) == tight.digests(stage) == divided.digests(stage)


def test_the_output_files(tmp_path):
    long = "é" * 300
    result = run(tmp_path, ["a", long], ["c"], [], ["a", *[long] * 4, "d"], row_step=10)
    files = {path.name: path.read_bytes() for path in stored(result.root, "resolve")}
    assert files["duplicates"][:28] == struct.pack("<IQIQf", 3, 10, 0, 10, 1)
    assert result.clusters == [
        {
            "size": 5,
            "keeper": {"file": 0, "row": 20, "excerpt": long[:240]},
            "examples": [{"file": 3, "row": row, "score": 1, "excerpt": ""} for row in (20, 30, 40)],
        },
        {
            "size": 2,
            "keeper": {"file": 0, "row": 10, "excerpt": "a"},
            "examples": [{"file": 3, "row": 10, "score": 1, "excerpt": ""}],
        },
    ]


def test_the_ten_largest_clusters_are_reported(tmp_path):
    texts = [f"page {n}" for n in range(5_000)] + [f"page {4_980 + n}" for n in range(15) for _ in range(n)]
    clusters = run(tmp_path, texts).clusters
    assert [(c["size"], c["keeper"]["excerpt"]) for c in clusters] == [
        (n + 1, f"page {4_980 + n}") for n in range(14, 4, -1)
    ]


def test_nothing_to_remove(tmp_path):
    result = run(tmp_path, [], ["one"], max_loss={"s0": 0.0})
    assert (result.removed, result.clusters) == ({}, [])


def test_a_source_that_loses_too_much_stops_the_run(tmp_path):
    text = "Cookies\x1b[2J\u202e help\nus\x07"
    chunks = ["other"] * 9 + [text], [text, text, "kept"]
    with pytest.raises(DataError) as raised:
        run(tmp_path, *chunks, max_loss={"s0": 0.8, "s1": 0.5})
    lines = str(raised.value).split("\n")
    assert all(line.isprintable() for line in lines)
    assert "2 of the 3 documents of source s1 (66.7%)" in lines[0]
    assert lines[1] == r'  2 like s0/0.jsonl:10 "Cookies\x1b[2J\u202e help us\x07"'
    assert lines[2].startswith("    1.00 s1/1.jsonl:1 ")
    assert "sources.s1.max_loss to 0.67" in lines[4]
    assert len(run(tmp_path, *chunks, max_loss={"s0": 0.8, "s1": 0.67}).removed) == 10


def test_workers_do_not_change_the_matches(tmp_path, rng):
    texts = [prose(rng, 40) for _ in range(3_000)]
    texts += [f"{text} end" for text in texts] + texts[:1_500] + [text.upper() for text in texts[:900]]
    texts += [f"{texts[0]} {number}" for number in range(300)]
    rng.shuffle(texts)
    one, three = (run(tmp_path, texts[:5_000], texts[5_000:], options={"workers": n}) for n in (1, 3))
    assert len(one.removed) > 5_500
    assert (three.digests("match"), three.total("comparisons")) == (
        one.digests("match"),
        one.total("comparisons"),
    )


def test_a_damaged_signature_is_found_by_any_worker(project):
    for chunk in range(2):
        write_rows(project.data / f"{chunk}.jsonl", [f"Row {n} of {chunk}." for n in range(2_100)])
    project.recipe(dedup={}, preprocess=None, export={})
    project.run(chunks="0")
    flip_a_bit(*stored(project.root, "sign", "digests"))
    assert project.run(workers=2).built["sign"] == 2


def test_a_damaged_signature_is_noticed_and_made_again(project, rng):
    write_rows(project.data / "0.jsonl", [prose(rng, 30) for _ in range(10)])
    project.recipe(dedup={})
    project.run()
    flip_a_bit(*stored(project.root, "sign", "signatures"))
    project.recipe(dedup={"threshold": 0.9})
    assert project.run().built == {"decompress": 1, "sign": 1, "match": 1, "resolve": 1}


def test_partitions_follow_the_size_of_the_corpus():
    sizes = [0, 200_000, 2_000_000, 931_000_000]
    assert [partitions(0.8, False, size) for size in sizes] == [1, 1, 2, 14]
    assert [partitions(0.8, True, size) for size in sizes] == [1, 1, 1, 16]


@pytest.mark.parametrize("count", [1, 3])
def test_scope_source_gives_what_each_source_gives_alone(tmp_path, rng, count):
    texts = [*chain(rng, 12, step=4), "short", "short"]
    texts += [texts[0], texts[0].upper()]
    chunks = [texts, texts[::-1], texts]

    removed = run(tmp_path, *chunks, exact=[2], scope="source", partitions=count).removed

    alone = {
        (file, row): ((file, keeper), score)
        for file, own in enumerate(chunks)
        for (_, row), ((_, keeper), score) in run(tmp_path, own, exact=[0] * (file == 2)).removed.items()
    }
    assert removed == alone
    assert [row for file, row in removed if file == 2] == [14, 15]
    assert any(file == 1 and score < 1 for (file, _), (_, score) in removed.items())
