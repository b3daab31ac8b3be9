"""After any fault, the same command gives the bytes of a clean build, with no hang and no orphan.

The seed fixes which stage is hit, which process, and how long after the stage begins.
"""

import contextlib
import functools
import os
import random
import shutil
import subprocess
import time
from collections import Counter

import psutil
import pytest

from tests.support.chats import write_phases
from tests.support.classifiers import train_small
from tests.support.corpus import (
    COMMAND,
    cli,
    digests,
    flip_a_bit,
    latest,
    manifest,
    prose,
    releases,
    unit_processes,
    until,
    write_rows,
)
from tests.support.project import Project
from tests.support.servers import serve

pytestmark = [pytest.mark.children, pytest.mark.slow]

STAGES = [
    *("download", "decompress", "sign_raw", "index", "clean", "sign", "match", "resolve"),
    *("release_columns", "inherit", "read_reference", "sign_reference", "hash_lines_reference"),
    *("scopes", "rank", "hash_lines", "match_lines", "cut_lines", "quote_lines"),
    *(
        "annotate_score",
        "annotate_bucket",
        "annotate_length",
        "annotate_known-key",
        "annotate_known",
        "annotate_sum",
        "left_out",
        "select",
        "repeat",
    ),
    *("takedown", "benchmarks", "decontaminate"),
    *("scatter", "gather", "export", "preprocess", "merge", "mix", "interleave", "provenance", "publish"),
    *("check_turns", "label", "pack"),
]

# Those that are hit in another build than the blend. Mix and interleave are hit in phases too.
OTHER_BUILDS = {
    "mix": ["merged", "phases"],
    "interleave": ["merged", "phases"],
    "check_turns": ["phases"],
    "label": ["phases"],
    "pack": ["phases"],
}


class Build:
    """A recipe with every stage, and its clean release. A merged mix has interleave, and no export or merge."""

    def __init__(self, project, server, output):
        self.project, self.server = project, server
        items = [prose(("item", chunk), 30) for chunk in range(2)]
        for chunk in range(2):
            texts = [prose((chunk, n), 700) for n in range(250)]
            texts[50] += f"\n{prose('footer', 20)}"
            texts[100] += f" {items[chunk]}"
            banned = {
                "text": prose("banned", 700),
                "kind": "a",
                "url": ["mirror.example", "bad.example"][chunk],
            }
            rows = [{"text": text, "kind": "aaabbc"[n % 6]} for n, text in enumerate(texts)]
            write_rows(project.data / f"{chunk}.jsonl", [*rows, prose("copy", 700), "Short.", banned])
        sources = {"web": {"url": f"{server.url}/{{0..1}}.jsonl"}}
        for name, first in (("earlier", prose("own")), ("reference", prose((0, 0), 700))):
            rows = [{"text": text, "kind": "a"} for text in (first, prose(name), prose((name, 2)))]
            project.recipe(
                name, write_rows(project.folder / f"{name}.jsonl", rows), export={}, preprocess=None
            )
            release = project.run(root=project.folder / "releases").release
            sources[name] = {"release": release, "reference": name == "reference", "lacks_fields": ["url"]}
        project.recipe(
            sources=sources,
            clean={"min_chars": 50},
            annotate={
                "score": {"fasttext": train_small(project.folder / "model.bin"), "label": "hq"},
                "length": {"tokens": project.tokenizer, "skip_duplicates": True},
                "known": {
                    "join": write_rows(project.folder / "known.jsonl", [{"kind": "a", "known": 1}]),
                    "key": "kind",
                    "sources": ["web", "earlier"],
                },
                "sum": {"sql": "score + known + length"},
                "bucket": {"quantiles": 4, "of": "score"},
            },
            dedup={"prefer": "score"},
            dedup_lines={"sources": ["web"]},
            decontaminate={"against": {"quiz": {"url": write_rows(project.folder / "quiz.jsonl", items)}}},
            exclude=[{"field": "url", "domain": "bad.example", "reason": "asked"}],
            select=[{"where": "row <> 7"}, {"top": 0.9, "by": "score", "per": "file"}],
            repeat="if(bucket = 4, 1.5, 1)",
            shuffle={"holdout": {"validation": 0.1}},
            export={"shard_size": "500kB", "tokens": True, "origin": True, "columns": ["score"]}
            if output == "blend"
            else None,
            mix={
                "by": "kind",
                "shares": {"a": 1, "b": 3, "c": 0, "web": 0},
                "tokens": "1M",
                "output": output,
            },
            resources={"workers": 2},
        )
        self.clean = digests(release := project.run().release)
        assert manifest(release)["documents"]["dropped"]["contaminated"] == 2
        assert manifest(release)["documents"]["dropped"]["excluded"] == 1
        assert manifest(release)["documents"]["dropped"]["select:where"] == 2
        assert manifest(release)["documents"]["repeated"] > 0
        assert manifest(release)["repeated_lines"]["sources"]["web"]["lines_cut"] == 1

    def start(self, root):
        command = [*COMMAND, "run", self.project.file, "--root", root]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)

    def check(self, root, **options):
        cli("run", self.project.file, "--root", root, **options)
        assert releases(root, "corpus") == [latest(root, "corpus")]
        assert digests(latest(root, "corpus")) == self.clean
        assert unit_processes(root) == []


class PhasesBuild(Build):
    """Two phases of web text and conversations, with labels and packs."""

    def __init__(self, project):
        self.project = project
        write_phases(project, pages=400, chats=2000)
        self.clean = digests(project.run().release)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    @functools.cache
    def build_of(output):
        project = Project(tmp_path_factory.mktemp("faults"))
        if output == "phases":
            return PhasesBuild(project)
        return Build(project, stack.enter_context(serve(project.data)), output)

    with contextlib.ExitStack() as stack:
        yield build_of


@pytest.fixture
def build(builds):
    return builds("blend")


def kill_during(build, root, stage, rng):
    """Kill the command, a child or a worker soon after the stage starts an attempt. Whether it was in time."""
    pattern = "corpus/releases/*" if stage == "publish" else f"_store/units/{stage}/*/*"
    pattern = "_store/scratch/partial/*" if stage == "download" else pattern
    seen = set(root.glob(pattern))
    with build.start(root) as process:
        until(lambda: set(root.glob(pattern)) - seen or process.poll() is not None, stage, pause=0.001)
        time.sleep(rng.random() * (0.003 if stage == "publish" else 0.03))
        hit = False
        with contextlib.suppress(psutil.NoSuchProcess):
            command = psutil.Process(process.pid)
            below = command.children(recursive=True) if stage != "publish" and rng.random() < 0.5 else []
            if process.poll() is None:
                rng.choice(below or [command]).kill()
                hit = True
        errors = process.communicate(timeout=300)[1]
    assert process.returncode in (0, -9), errors
    until(lambda: not unit_processes(root), "orphans to die", timeout=30)
    for release in releases(root, "corpus"):
        assert digests(release) == build.clean, "half a release was published"
    return hit


@pytest.mark.timeout(3600)
@pytest.mark.parametrize("kills", [3, pytest.param(100, marks=pytest.mark.faults)])
def test_kills_at_random_moments(builds, tmp_path, kills):
    rng, hits = random.Random(kills), Counter()
    while hits.total() < kills:
        for stage in rng.sample(STAGES, len(STAGES)):
            if hits.total() < kills:
                build = builds(rng.choice(OTHER_BUILDS[stage]) if stage in OTHER_BUILDS else "blend")
                hits[stage] += kill_during(build, tmp_path / "store", stage, rng)
                build.check(tmp_path / "store")
                shutil.rmtree(tmp_path / "store")
    assert len(+hits) == min(kills, len(STAGES))


@pytest.mark.faults
@pytest.mark.parametrize("stage", ["check_turns", "preprocess", "label", "mix", "interleave", "pack"])
def test_a_kill_in_each_stage_of_a_run_with_phases_and_packs(builds, tmp_path, stage):
    build, rng = builds("phases"), random.Random(stage)
    for attempt in range(5):  # The chosen process may end just before it is killed.
        root = tmp_path / str(attempt)
        is_hit = kill_during(build, root, stage, rng)
        build.check(root)
        if is_hit:
            break
    assert is_hit


def test_two_builds_of_one_recipe_at_once(build, tmp_path):
    for process in [build.start(tmp_path), build.start(tmp_path)]:
        errors = process.communicate(timeout=300)[1]
        assert process.returncode == 0, errors
    build.check(tmp_path)


def test_a_server_that_drops_and_stalls_connections(build, tmp_path):
    build.server.fault("0.jsonl", drop_after=200_000, times=3)
    build.server.fault("1.jsonl", stall_after=300_000)
    build.server.fault("1.jsonl", status=503)
    before = len(build.server.gets())
    build.check(tmp_path, env={"CORPUS_OPS_HTTP_TIMEOUT": "2"})
    assert len(build.server.gets()) - before >= 7


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.faults) for n in range(1, 11))])
def test_damaged_and_deleted_files_in_the_store(build, tmp_path, seed):
    rng = random.Random(seed)
    stage = rng.choice(
        [
            "sign",
            "resolve",
            "match_lines",
            "decontaminate",
            "select",
            "scatter",
            "gather",
            "preprocess",
            "merge",
        ]
    )
    with build.start(tmp_path) as process:
        until(lambda: any(tmp_path.glob(f"_store/receipts/{stage}/*.json")), "half a build", pause=0.005)
        process.kill()
    until(lambda: not unit_processes(tmp_path), "orphans to die")
    files = sorted(path for path in tmp_path.rglob("*") if path.is_file() and path.stat().st_size)
    for path in rng.sample(files, len(files) // 3):
        rng.choice([flip_a_bit, os.unlink])(path)
    build.check(tmp_path)


def test_a_full_disk(build, tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("a small disk is a tmpfs, which only root can mount")
    try:
        gate = build.server.gate("1.jsonl", after=1000, times=1)
        with build.start(tmp_path / "store") as process:
            gate.wait()
            with contextlib.suppress(OSError), (tmp_path / "ballast").open("wb", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(1 << 16))
            gate.release()
            errors = process.communicate(timeout=300)[1]
        assert process.returncode == 1
        assert "the disk is full" in errors or "not enough disk" in errors
        assert "Traceback" not in errors
        (tmp_path / "ballast").unlink()
        build.check(tmp_path / "store")
    finally:
        subprocess.run(["umount", tmp_path], check=True)
