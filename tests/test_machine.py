import os

import psutil
import pytest

from corpus_ops import RecipeError, machine


@pytest.mark.parametrize(
    "files",
    [
        {"memory.max": "300000000", "cpu.max": "150000 100000"},
        {
            "memory/memory.limit_in_bytes": "300000000",
            "cpu/cpu.cfs_quota_us": "100000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ],
    ids=["cgroup-v2", "cgroup-v1"],
)
def test_a_containers_limits_bind(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (machine.memory(tmp_path), machine.cores(tmp_path)) == (300_000_000, 1)


def test_without_limits_the_machine_counts(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert machine.memory(tmp_path) == psutil.virtual_memory().total
    assert 1 <= machine.cores(tmp_path) <= os.cpu_count()


def test_slots(monkeypatch):
    monkeypatch.setenv("CORPUS_OPS_SLOTS", "none")
    with pytest.raises(RecipeError, match="CORPUS_OPS_SLOTS is 'none'"):
        machine.slots()
