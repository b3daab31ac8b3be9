"""Deduplication in three stages, none of which rewrites text.

sign     per chunk: each document's digest, MinHash signature and excerpt
match    per partition: links from a document to earlier ones that it equals or resembles
resolve  once: follows the links in order, and lists what goes and what it goes for

Match and resolve know a document by its position in the whole corpus, counted from 0 over the chunks.
"""

from corpus_ops.stages.dedup.match import MATCH, MatchParams, partitions
from corpus_ops.stages.dedup.records import DUPLICATE, SIGN_FILES
from corpus_ops.stages.dedup.resolve import RESOLVE, ResolveParams
from corpus_ops.stages.dedup.sign import SIGN, SignParams
from corpus_ops.stages.dedup.verdicts import ChunkInfo

__all__ = [
    "DUPLICATE",
    "MATCH",
    "RESOLVE",
    "SIGN",
    "SIGN_FILES",
    "ChunkInfo",
    "MatchParams",
    "ResolveParams",
    "SignParams",
    "partitions",
]
