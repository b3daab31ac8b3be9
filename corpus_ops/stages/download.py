"""Download: one remote file into the store, resumed if an earlier attempt left a part of it."""

from pydantic import Field

from corpus_ops.sources import SourceFile, fetch
from corpus_ops.stages.base import Outcome, Params, Stage, Work


class DownloadParams(Params):
    identity: str
    pin: str
    file: SourceFile = Field(exclude=True)


def download(params: DownloadParams, work: Work) -> Outcome:
    size = params.file.size or 0
    sha256 = fetch(params.file, work.resume, lambda done: work.progress(done, max(size, done)))
    work.adopt(work.resume, "data", sha256)
    return Outcome()


DOWNLOAD = Stage("download", 1, download)
