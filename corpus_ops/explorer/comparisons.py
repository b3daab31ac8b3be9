"""The comparisons of a column with a number in a `where`, such as the two in `edu >= 3 and bytes < 9000`."""

import re
from typing import NamedTuple

_NAME = r'"[\w.-]+"|[\w.]+'
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
# Only a bracket, `and` or `or` may stand beside a comparison, since anything else might bind more tightly.
_BEFORE = r"(?P<before>(?:^|\(|\b(?:and|or)\b)\s*)"
_AFTER = r"(?=\s*(?:$|--|\)|(?:and|or)\b))"
# The patterns match strings and comments too, so that they find nothing within those.
_SKIPPED = r"'[^']*'|--.*|/\*[\s\S]*?\*/"
_BETWEEN = re.compile(
    rf"{_SKIPPED}|{_BEFORE}(?P<name>{_NAME})\s+between\s+(?P<low>{_NUMBER})\s+and\s+(?P<high>{_NUMBER}){_AFTER}",
    re.IGNORECASE,
)
_COMPARISON = re.compile(
    rf"{_SKIPPED}|{_BEFORE}(?P<name>{_NAME})\s*(?P<test>[<>]=?)\s*(?P<limit>{_NUMBER}){_AFTER}", re.IGNORECASE
)


class Comparison(NamedTuple):
    test: str
    limit: float
    before: str  # the condition's text up to the comparison
    after: str

    def replaced_by(self, sql: str) -> str:
        """The whole condition, with `sql` in this comparison's place."""
        return self.before + sql + self.after


def comparisons_of(where: str, column: str) -> list[Comparison]:
    where = _BETWEEN.sub(_as_two_comparisons, where.strip())
    found = []
    for match in _COMPARISON.finditer(where):
        if match["name"] and match["name"].strip('"').lower() == column.lower():
            before, after = where[: match.start("name")], where[match.end() :]
            found.append(Comparison(match["test"], float(match["limit"]), before, after))
    return found


def _as_two_comparisons(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    return match.expand(r"\g<before>\g<name> >= \g<low> and \g<name> <= \g<high>")
