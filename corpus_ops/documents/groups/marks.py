"""The stage `left_out`, which marks the documents whose value of a column or a field has no share in the mix.

A stage that ranks the whole corpus reads columns alone, so it could not look into the fields itself.
"""

from dataclasses import replace

from corpus_ops.documents.assembly import Assembly
from corpus_ops.documents.docs import Docs
from corpus_ops.documents.groups import LeftOut
from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.nodes import Node

STAGE = "left_out"
IS_LEFT_OUT = "__left_out"  # No column of a user can have this name.


class MarkParams(Params):
    left_out: LeftOut


def with_marks(pipeline: Assembly, docs: Docs) -> Docs:
    """With the boolean column IS_LEFT_OUT, if any value is left out. The result is only for a node's inputs."""
    left_out = docs.left_out
    if not left_out or not docs.group:
        return docs
    if STAGE not in pipeline.nodes:
        # No verdict of another stage is in the key, so none makes it read the text again.
        unjudged = replace(docs.unedited(), masks=())
        node = Node(
            stage=STAGE,
            version=2,
            over=docs.text.over,
            inputs=unjudged.inputs(left_out.by.columns, text=left_out.by.is_field),
            params=lambda graph, number: MarkParams(
                left_out=left_out.within(graph.plan.chunks[number].source)
            ),
            run="corpus_ops.documents.groups.marking:mark",
            keys={"left_out": (docs.group.left_out_setting, docs.group.by_setting)},
        )
        pipeline.add(node)
    return docs.with_columns(pipeline.nodes[STAGE], {IS_LEFT_OUT: "boolean"})
