"""The last step of a run: audit the documents, lay out the release, and make it the latest.

Publishing checks every file against its digest. A file that is damaged or gone is built again, and the release
is then laid out anew.
"""

from functools import partial
from typing import NamedTuple

from corpus_ops.engine import secrets
from corpus_ops.engine.execute.retry import Tries
from corpus_ops.engine.graph import Unit
from corpus_ops.engine.store.receipts import Counts
from corpus_ops.engine.store.records import Notice
from corpus_ops.engine.store.releases import (
    Manifest,
    Published,
    Release,
    brief,
    history,
    latest_id,
    latest_release,
)
from corpus_ops.errors import CorpusError, DataError
from corpus_ops.release import publish
from corpus_ops.release.checker import Checker
from corpus_ops.release.manifest import describe
from corpus_ops.runs import guards, moves
from corpus_ops.runs.run import Run
from corpus_ops.runs.unchanged import seal_of

_MOST_ROUNDS = 5


class Publication(NamedTuple):
    release: Release
    promoted: bool  # whether this run made the release the latest
    warnings: list[Notice]


def publish_run(run: Run, tries: Tries) -> Publication:
    """Publish a run whose phases are all built. `tries` is for the audit, and for files that need rebuilding."""
    graph = run.graph
    if publication := confirm_latest(run):
        return publication
    with run.observer.busy("checking what is built"):
        is_audited = graph.is_whole()
    if not is_audited:
        _audit(run, tries)
    graph.forget_shared_lists()

    checker = Checker(run.store, run.builder.stopping)
    with run.observer.busy("checking the files against their digests, and publishing"):
        for _ in range(_MOST_ROUNDS):
            _audit(run, tries)
            contents = run.check()
            _require_documents(run)
            if laid_out := _lay_out(run, checker, tries):
                release, manifest = laid_out
                publication = _promote(run, release, manifest["warnings"])
                _clear_up(run, release, contents)
                return publication
    raise CorpusError(f"files in {run.store.root} are lost as fast as they are built. Check the disk.")


def confirm_latest(run: Run) -> Publication | None:
    """The latest release, for a run with no change. None if it needs repair, or is another plan's by now."""
    if not run.ticket.is_unchanged:
        return None
    store, name = run.store, run.plan.name
    release = latest_release(store, name)
    published = history(store, name).get(release.manifest["id"]) if release else None
    if not release or not published or published.plan != run.plan.id or not publish.is_whole(release):
        return None
    return _promote(run, release, published.warnings)


def _audit_unit(run: Run) -> Unit:
    return Unit(run.plan.pipeline.audit.stage, 0)


def _audit(run: Run, tries: Tries) -> None:
    unit = _audit_unit(run)
    if not run.graph.receipt(unit):
        run.builder.build(unit, tries)


def _require_documents(run: Run) -> None:
    """Refuse an empty release. A sample may be empty, since its report shows what dropped the documents."""
    receipt = run.graph.receipt(_audit_unit(run))
    if not receipt or receipt.counts.written or run.plan.is_sample:
        return
    raise DataError(
        f"no document is left to publish (dropped: {_show_drops(receipt.counts)}). Check the recipe."
    )


def _show_drops(counts: Counts) -> str:
    return ", ".join(f"{count:,} as {reason}" for reason, count in counts.dropped.items()) or "none"


def _lay_out(run: Run, checker: Checker, tries: Tries) -> tuple[Release, Manifest] | None:
    """The release in its folder, and this run's manifest of it. None if files were lost: ask again."""
    manifest, files = describe(run.graph, run.plan)
    restore = partial(run.builder.restore, tries=tries)
    try:
        if lost := moves.check(run.store, run.plan, manifest, files, run.ticket.max_moved, tries.memory):
            restore(lost)
            return None
        release = publish.lay_out(
            run.graph, manifest, files, checker, run.ticket.force, restore, run.observer.warn
        )
    except FileNotFoundError:
        return None  # Another run replaced a file after we checked it, and before we linked it.
    return (release, manifest) if release else None


def _promote(run: Run, release: Release, warnings: list[Notice]) -> Publication:
    """Make the release the latest, unless a newer plan's is."""
    ticket = run.ticket
    record = Published(
        plan=ticket.plan,
        planned=ticket.planned,
        promoted_by=ticket.token,
        warnings=warnings,
        holds_out=bool(moves.held_out(release.manifest)),
        brief=brief(release.manifest),
    )
    promoted = publish.promote(run.store, ticket.recipe, release.manifest["id"], record)
    secrets.forget_all(run.store, run.plan)
    return Publication(release, promoted, record.warnings)


def _clear_up(run: Run, release: Release, contents: guards.Contents | None) -> None:
    """Free the intermediate files, and leave what the next run starts from."""
    run.evictor.evict_all()
    if latest_id(run.store, run.plan.name) != release.manifest["id"]:
        return
    if contents:
        guards.record_contents(run.store, run.plan.name, contents)
    run.save_findings(seal_of(run.plan, release.manifest["id"]))
