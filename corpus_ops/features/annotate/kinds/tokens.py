"""The annotator `tokens`: how many tokens a tokenizer makes of the text, without BOS or EOD."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

import orjson
from pydantic import BeforeValidator

from corpus_ops.documents.planning import Planning
from corpus_ops.documents.sides import ColumnKind
from corpus_ops.engine.execute.work import Work
from corpus_ops.errors import RecipeError
from corpus_ops.features.annotate.kinds.base import ScoreParams, Scorer, Scoring, asset_of
from corpus_ops.settings import Text, path_or_name

if TYPE_CHECKING:
    from corpus_ops.documents.shards import Documents


class TokenCount(Scoring):
    key = "tokens"
    unhashed = ("tokens",)
    libraries = ("tokenizers",)

    tokens: Annotated[Text, BeforeValidator(path_or_name)]

    @property
    def kind(self) -> ColumnKind:
        return "integer"

    def describe(self) -> str:
        return f"the count of tokens by {self.tokens}"

    def pin(self, name: str, planning: Planning) -> None:
        from corpus_ops.tokenizers.tokenizer import file_name, load_tokenizer

        try:
            spec = load_tokenizer(self.tokens, need_eod=False)
        except RecipeError as error:
            raise RecipeError(f"annotate.{name}.tokens: {error}") from None
        facts = orjson.dumps(dataclasses.asdict(spec.facts))
        planning.assets[asset_of(name, "tokenizer")] = planning.store(
            file_name(spec.facts.kind), spec.content
        )
        planning.assets[asset_of(name, "facts")] = planning.store("facts.json", facts)

    def start(self, params: ScoreParams, work: Work) -> Scorer:
        import pyarrow as pa

        from corpus_ops.documents.reader import compressed_size
        from corpus_ops.tokenizers.encoder import Encoder
        from corpus_ops.tokenizers.tokenizer import TokenizerFacts, TokenizerSpec

        files = params.own_files(work)
        facts = TokenizerFacts(**orjson.loads(work.read(files["facts"])))
        encoder = Encoder(
            TokenizerSpec(work.read(files["tokenizer"]), facts), append_eod=False, keep_empty=True
        )
        encoder.expect(compressed_size(work), workers=work.workers, memory=work.memory, say=work.log)

        def scorer(batch: "Documents") -> pa.Array:
            return pa.array(encoder.encode(batch["text"]).sizes, pa.int64())

        return scorer
