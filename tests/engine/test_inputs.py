"""A unit reads a small input in one call and a large one as a stream. Both must give the same bytes and errors."""

import random

import pytest

from corpus_ops.engine.execute.attempt import Attempt
from corpus_ops.engine.execute.work import SMALL_FILE, Params, WorkOrder
from corpus_ops.engine.store import open_store
from corpus_ops.errors import DamagedError, DataError


@pytest.fixture(params=[SMALL_FILE, SMALL_FILE + 1], ids=["small", "large"])
def stored(request, tmp_path):
    """An attempt, a file that it can read, that file's path, and its content."""
    order = WorkOrder("stage", "k" * 32, "", Params(), {}, {})
    work = Attempt(open_store(tmp_path), order, "attempt", 1, 10**9, lambda message: None)
    content = random.Random(0).randbytes(request.param)
    with work.create("file") as out:
        out.write(content)
    file = work.outputs["file"]
    return work, file, tmp_path / file.location, content


def test_every_way_of_reading_gives_the_content(stored):
    work, file, _, content = stored
    assert work.read(file) == content
    with work.stream(file) as stream:
        assert stream.read(10) + stream.read() == content
    with work.open(file) as opened:
        opened.seek(1000)
        assert opened.read(10) == content[1000:1010]


@pytest.mark.parametrize("ending", [b"", b"?", b"??"], ids=["shorter", "changed", "longer"])
def test_damage_shows_in_bytes_that_the_unit_never_asked_for(stored, ending):
    work, file, path, content = stored
    path.write_bytes(content[:-1] + ending)
    with pytest.raises(DamagedError, match="recorded digest"):
        work.read(file)
    with pytest.raises(DamagedError, match="recorded digest"), work.stream(file) as stream:
        stream.read(10)
    assert work.opened == [file, file]


def test_a_wrong_digest_outranks_the_fault_that_it_causes(stored):
    work, file, path, content = stored
    path.write_bytes(content[::-1])
    with pytest.raises(DamagedError), work.stream(file):
        raise DataError("not an index")


def test_a_missing_input_is_damage(stored):
    work, file, path, _ = stored
    path.unlink()
    with pytest.raises(DamagedError, match="is gone"):
        work.read(file)
    for way in (work.stream, work.open):
        with pytest.raises(DamagedError, match="is gone"), way(file):
            pass
