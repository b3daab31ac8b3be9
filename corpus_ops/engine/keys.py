"""A unit's key: the digest of its stage, the stage's version, its params and the digests of its input files.

`describe` puts those into a small JSON object, which the receipt keeps so that a later run can say what changed.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

from corpus_ops.engine.execute.work import Params
from corpus_ops.engine.store import records
from corpus_ops.engine.store.receipts import File

# A longer list is replaced by its digest, so that a receipt stays small however many chunks its unit read.
_LONG = 8
_SLICE = 1000

# By a name: the params, the long param or the list of files that was last hashed under that name, and the result.
LastHashed = dict[Hashable, tuple[object, Any]]


def describe(
    version: int, params: Params, inputs: Mapping[str, Sequence[File]], last: LastHashed
) -> dict[str, Any]:
    """All that goes into a unit's key.

    `last` remembers what the previous unit had, so an object that thousands of units share is hashed once.
    """
    digests = {}
    for role, files in inputs.items():
        if len(files) > _LONG:
            digests[role] = _remembered(last, ("role", role), files, partial(_digest_of_files, files))
        elif files:
            digests[role] = [file.sha256 for file in files]
    settings = _remembered(last, "params", params, partial(_settings, params, last))
    return {"version": version, "settings": settings, "inputs": digests}


def key_of(stage: str, hashed: dict[str, Any]) -> str:
    return records.digest([stage, hashed])[:32]


def _remembered(last: LastHashed, name: Hashable, source: object, compute: Callable[[], Any]) -> Any:
    known = last.get(name)
    if not known or known[0] is not source:
        known = (source, compute())
        last[name] = known
    return known[1]


def _settings(params: Params, last: LastHashed) -> dict[str, Any]:
    long = {}
    for name, value in vars(params).items():
        if type(value) is tuple and len(value) > _LONG:
            long[name] = value
    settings = params.model_dump(mode="json", exclude=set(long) or None)
    for name, value in settings.items():
        if type(value) is list and len(value) > _LONG:
            settings[name] = {"sha256": records.digest(value)}
    for name, value in long.items():
        settings |= _remembered(last, ("param", name), value, partial(_long_setting, params, name))
    return settings


def _long_setting(params: Params, name: str) -> dict[str, Any]:
    """The digest of a long param. It is dumped in slices, since its JSON objects take ten times its own memory."""

    def dump(start: int) -> dict[str, Any]:
        values = getattr(params, name)[start : start + _SLICE]
        return params.model_copy(update={name: values}).model_dump(mode="json", include={name})

    starts = range(0, len(getattr(params, name)), _SLICE)
    setting = {}
    # The dump has no entry for a field that is not hashed, and names a field with an alias by that alias.
    for dumped_name in dump(0):
        slices = (dump(start)[dumped_name] for start in starts)
        setting[dumped_name] = {"sha256": records.digest_of_list(slices)}
    return setting


def _digest_of_files(files: Sequence[File]) -> dict[str, str]:
    return {"sha256": records.digest([file.sha256 for file in files])}
