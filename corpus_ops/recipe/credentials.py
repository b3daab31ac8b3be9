"""Finds credentials among the values that a plan and a release store as they are written.

The URL of a source, a list or a model is stored without its password, so it may have one. Other values, such as a
function's `args`, reach the workers through the stored plan, and would not work without theirs.
"""

import re
from collections.abc import Iterator

from corpus_ops.recipe.drafts import Key
from corpus_ops.steps.pii import secrets

_NAMES = (
    r"passw(?:or)?d|client[-_]?secret"
    r"|(?:api|access|account|secret|private)[-_]?key|(?:access|api|auth|hf)[-_]?token"
)
_KEY = re.compile(rf"(?:.*[-_])?(?:{_NAMES})", re.IGNORECASE)
# In each pattern, the group is the credential. They pass over regular expressions that look for one.
_WITHIN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://[\w.~%+@-]*:(?!\d+[/?#])(\S+?)@",  # A password, and not a port.
        r"https?://([\w.~%+-]+)@",  # Many servers take a token in place of the user.
        r"://\S*[?&#](?:[\w-]*(?:token|signature|secret|credential)|sig|key|auth|hmac|pwd)=([\w%][^\s&'\"]*)",
        rf"(?<![a-z])(?:{_NAMES})=([\w%][^\s&;'\"]*)",  # As in a database's connection string.
    )
]
# A function may fill such a place in from the environment, and SQL has % for any text.
_PLACEHOLDER = re.compile(r"\$?\{\w*\}|\$[A-Z_]+|%s?|")


def keys_with_credentials(value: object, key: Key = ()) -> Iterator[Key]:
    """`value` is a recipe as a plan stores it, or the part of one that lies at `key`."""
    if isinstance(value, dict):
        for name, item in value.items():
            if _has_credential(name):
                yield key
            else:
                yield from keys_with_credentials(item, (*key, name))
    elif isinstance(value, list):
        for number, item in enumerate(value):
            yield from keys_with_credentials(item, (*key, str(number)))
    elif isinstance(value, str):
        is_named_as_one = _KEY.fullmatch(key[-1]) and not _PLACEHOLDER.fullmatch(value)
        if is_named_as_one or _has_credential(value):
            yield key


def _has_credential(text: str) -> bool:
    for pattern in _WITHIN_TEXT:
        if not all(map(_PLACEHOLDER.fullmatch, pattern.findall(text))):
            return True
    return secrets.replace(text) != text
