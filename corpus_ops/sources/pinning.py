"""Fixing the version of each file that a run will read. Over HTTP that costs a request a file."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from corpus_ops.errors import DataError
from corpus_ops.sources.files import BY_NAME, Entry, Location, SourceFile
from corpus_ops.sources.urls import scheme_of

Progress = Callable[[int, int], None]

PROBES, GENTLE_PROBES = 16, 8  # at once; Common Crawl allows ten connections
SPOT_CHECKS = 32


def pin_all(
    entries: dict[str, Entry],
    base: Location,
    digests: dict[str, str],
    *,
    by_name: bool,
    gentle: bool,
    progress: Progress | None,
) -> dict[str, SourceFile]:
    """With `by_name`, only a few of the files that cost a request are probed, so that a wrong address still fails."""
    costly = [path for path, e in entries.items() if by_name and scheme_of(e.url) in ("http", "https", "s3")]
    trusted = set(costly)
    unprobed = trusted - set(costly[:: math.ceil(len(costly) / SPOT_CHECKS) or 1])

    def pin(path: str) -> SourceFile:
        file = entries[path].unpinned(base)
        if path not in unprobed:
            file = entries[path].pin(file)
        if digest := digests.get(path):
            return _by_content(file, digest)
        return replace(file, pin=BY_NAME, etag=None, modified=None) if path in trusted else file

    files = {path: pin(path) for path in unprobed}
    probed = [path for path in entries if path not in unprobed]
    remote = any(entry.remote for entry in entries.values())
    pool = ThreadPoolExecutor(GENTLE_PROBES if gentle else PROBES)
    try:
        for path, file in zip(probed, (pool.map if remote else map)(pin, probed), strict=True):
            files[path] = file
            if progress:
                progress(len(files), len(entries))
    finally:
        pool.shutdown(cancel_futures=True)
    return files


def _by_content(file: SourceFile, digest: str) -> SourceFile:
    if file.sha256 not in (None, digest):
        raise DataError(
            f"the Hub gives {file.identity} the SHA-256 {file.sha256}, and the checksums give {digest}. "
            "Correct the checksums, or name the revision that they belong to."
        )
    # The content alone decides, so mirrors that disagree on ETags and dates do no harm.
    return replace(file, pin=f"sha256:{digest}", sha256=digest, etag=None, modified=None)
