import io

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpus_ops.formats.parquet_pieces import Joiner, piece_of

SCHEMA = pa.schema({"number": pa.int64(), "text": pa.string(), "score": pa.float64(), "flag": pa.bool_()})


def parquet(tables, **metadata):
    with pq.ParquetWriter(out := io.BytesIO(), SCHEMA, compression="zstd", use_dictionary=["text"]) as writer:
        for table in tables:
            writer.write_table(table)
        writer.add_key_value_metadata(metadata)
    return out.getvalue()


def group(seed):
    dice = np.random.default_rng(seed)
    numbers = dice.integers(-(2**60), 2**60, dice.integers(1, 900))
    columns = [numbers, [f"é{n % 7}" if n % 3 else None for n in numbers], numbers / 3, numbers > 0]
    return pa.table(columns, schema=SCHEMA)


@pytest.mark.parametrize("groups", [[], [0], [1], [7, 0, 7], [14, 1], [1, 140, 2]])
def test_joined_files_are_the_file_that_pyarrow_writes_of_all_their_row_groups(tmp_path, groups):
    pieces = [[group((piece, number)) for number in range(count)] for piece, count in enumerate(groups)]
    with (tmp_path / "joined").open("wb") as out:
        joiner = Joiner(out)
        for tables in pieces:
            (tmp_path / "piece").write_bytes(parquet(tables))
            joiner.add(piece_of(tmp_path / "piece"))
        joiner.finish(parquet([], note="kept"))
    tables = [table for tables in pieces for table in tables]
    assert (tmp_path / "joined").read_bytes() == parquet(tables, note="kept")
    numbers = duckdb.read_parquet(str(tmp_path / "joined")).fetchnumpy()["number"].tolist()
    assert numbers == [number for table in tables for number in table["number"].to_pylist()]
