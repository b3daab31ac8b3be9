"""Counting the largest groups of a large table once, so that the explorer can show them at once."""

import json
from collections.abc import Collection
from pathlib import Path

from corpus_ops.documents.queries.connection import connect_for
from corpus_ops.documents.table import LARGEST_FILE, groups
from corpus_ops.engine.execute.work import Work


def write_largest(table: Path, columns: Collection[str], has_tokens: bool, work: Work) -> None:
    unit, found = groups.unit_of(columns, has_tokens), {}
    with connect_for(work, [table]) as connection:
        groups.create_views(connection, table, columns)
        for column in groups.USUAL_GROUPS:
            if column == "keeper":
                size = groups.size_sql(connection, columns, has_tokens)
                found[column] = groups.largest_clusters(connection, groups.TableSubset(), size, unit)
            elif column in columns:
                found[column] = groups.largest_values(connection, groups.TableSubset(), column, unit)
    with work.create(LARGEST_FILE) as out:
        out.write(json.dumps(found).encode())
