"""`corpus-ops status`, `releases` and `gc`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from corpus_ops.cli.options import Json, RecipeName, Root
from corpus_ops.cli.output import note, numbered, show, show_json, warn
from corpus_ops.errors import RecipeError
from corpus_ops.notation import (
    DEFAULT_GRACE,
    composed,
    count_of,
    parse_duration,
    recipe_name,
    show_ranges,
    show_size,
)

if TYPE_CHECKING:
    from corpus_ops.engine.store import Store


def status(
    recipe: Annotated[str | None, typer.Argument(help="Default: every recipe in the store.")] = None,
    as_json: Json = False,
    root: Root = None,
) -> None:
    """Show what is built, running, failed and missing.

    That is as of each recipe's last plan.
    """
    from corpus_ops.engine.plan import recipes_in_store
    from corpus_ops.engine.store import open_store
    from corpus_ops.recipe.loading import find_recipe, known_recipes

    store = open_store(root)
    names = recipes_in_store(store)
    if recipe:
        name = recipe_name(recipe)
        names = [name if name in names else composed(find_recipe(recipe).stem)]
    reports = {name: _report(store, name) for name in names}
    if as_json:
        show_json(reports[names[0]] if recipe else {"recipes": reports})
    elif reports:
        show("\n\n".join(map(_lines, reports.values())))
    else:
        show(f"Nothing has been run in {store.root}. Recipes: {', '.join(known_recipes())}.")


def releases(
    recipe: RecipeName,
    pin: Annotated[str | None, typer.Option(metavar="ID", help="Keep this release from gc.")] = None,
    unpin: Annotated[str | None, typer.Option(metavar="ID", help="Let gc delete this release again.")] = None,
    as_json: Json = False,
    root: Root = None,
) -> None:
    """List a recipe's releases, newest first.

    Any unique start of an id will do. Other commands take a release as RECIPE@ID.
    """
    from corpus_ops.engine.store import open_store
    from corpus_ops.engine.store.references import set_pinned
    from corpus_ops.engine.store.releases import list_releases, pinned_ids
    from corpus_ops.recipe.loading import find_recipe

    store = open_store(root)
    name = recipe_name(recipe)
    if name not in store.names(""):
        name = composed(find_recipe(recipe).stem)  # This refuses a name that is no recipe either.
    if pin is not None:
        note(f"Pinned {name}@{set_pinned(store, name, pin, True)}.")
    if unpin is not None:
        before = pinned_ids(store, name)
        release = set_pinned(store, name, unpin, False)
        note(f"Unpinned {name}@{release}." if release in before else f"{name}@{release} was not pinned.")
    found = list_releases(store, name, warn)
    if as_json:
        show_json({"releases": found})
    elif not found:
        show(f"{name} has no release in {store.root}.")
    else:
        show(f"{'id':<16}  {'created':<20}  {'documents':>14}  {'tokens':>18}")
        for each in found:
            marks = ", ".join(mark for mark in ("latest", "pinned") if each[mark])
            counts = f"{each['documents']:>14,}  {each['tokens']:>18,}"
            show(f"{each['id']}  {each['created']}  {counts}  {marks}".rstrip())


def gc(
    recipe: Annotated[
        str | None, typer.Argument(help="Touch only this recipe's releases. Default: every recipe's.")
    ] = None,
    keep_releases: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Also delete all but each recipe's N newest releases."),
    ] = None,
    grace: Annotated[
        str, typer.Option(metavar="TIME", help="How long an unfinished attempt is left alone.")
    ] = DEFAULT_GRACE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the sizes, and remove nothing.")] = False,
    root: Root = None,
) -> None:
    """Free space in the store.

    It removes what no current plan needs, and what dead attempts left. Releases stay unless you say otherwise,
    and pinned ones always do.
    """
    from corpus_ops.engine.space.garbage import find_garbage, remove_garbage
    from corpus_ops.engine.store import open_store
    from corpus_ops.features.takedown.remains import describe_remains
    from corpus_ops.recipe.plan import RecipePlan

    try:
        seconds = parse_duration(grace)
    except ValueError as error:
        raise RecipeError(f"--grace: {error}.") from None
    store = open_store(root)
    garbage = find_garbage(store, RecipePlan, keep_releases, seconds, recipe and recipe_name(recipe))
    remains = describe_remains(garbage)
    show("\n".join(garbage.describe()))
    if garbage.items and not dry_run:
        remove_garbage(store, garbage)
        show("Removed.")
    elif garbage.items:
        show("Nothing was removed: this is a dry run.")
    for line in remains:
        show(line)


def _report(store: "Store", name: str) -> dict[str, Any]:
    """One recipe's status, as `--json` prints it."""
    from corpus_ops.engine.chunks import DamagedPlanError
    from corpus_ops.engine.execute.observer import Observer
    from corpus_ops.engine.status import STATES, status_of
    from corpus_ops.engine.store.records import timestamp
    from corpus_ops.recipe.plan import RecipePlan

    unplanned: dict[str, Any] = {"recipe": name, "planned": None, "release": None, "stages": {}}
    try:
        with Observer(note).busy(f"looking for what is built of {name}"):
            found = status_of(store, RecipePlan, name)
    except DamagedPlanError as error:
        return {**unplanned, "error": str(error)}
    if not found:
        return unplanned
    return {
        "recipe": name,
        "planned": timestamp(found.planned),
        "release": found.latest and f"{store.root}/{name}/releases/{found.latest}",
        "current": found.is_published,
        "chunks": len(found.plan.chunks),
        "missing": found.missing,
        "waiting_runs": found.waiting_runs,
        "slurm_jobs": found.slurm_jobs,
        "memory_retries": found.memory_retries,
        "stored": found.stored,
        "stages": {
            stage.stage: None if stage.states is None else {state: stage.having(state) for state in STATES}
            for stage in found.stages
        },
        "units": {stage.stage: stage.unit for stage in found.stages},
        "failures": [
            {"stage": unit.stage, "unit": unit.number, "message": record.message}
            for unit, record in found.active.items()
            if record.state == "failed"
        ],
    }


def _stage_state(states: dict[str, list[int]] | None, unit: str) -> str:
    """One stage in words. `states` has the numbers of its units in each state, and `unit` says what a unit is."""
    if states is None:
        return "waits for earlier stages"
    if unit == "all":
        return next(state for state, numbers in states.items() if numbers)
    total = sum(len(numbers) for numbers in states.values())
    phrases = [f"{len(states['done']):,} of {total:,} done"]
    for state, numbers in states.items():
        if numbers and state != "done":
            phrases.append(f"{state}: {numbered(unit, numbers)}")
    return "; ".join(phrases)


def _lines(report: dict[str, Any]) -> str:
    """One recipe's status as text."""
    if not report["planned"]:
        return f"{report['recipe']}: {report.get('error', 'not run in this store yet')}"
    size = show_size(report["stored"])
    lines = [
        f"{report['recipe']}: {count_of(report['chunks'], 'chunk')}, planned {report['planned']}, {size} stored"
    ]
    width = max([10, *map(len, report["stages"])])
    for stage, states in report["stages"].items():
        lines.append(f"  {stage:<{width}}  {_stage_state(states, report['units'][stage])}")
    for failure in report["failures"][:10]:
        unit = report["units"][failure["stage"]]
        which = "" if unit == "all" else f"{unit} {failure['unit']} "
        lines.append(f"  {which}failed: {failure['message']}")
    for jobs in report["slurm_jobs"]:
        lines.append(f"  Slurm jobs: {jobs}")
    if report["waiting_runs"]:
        lines.append(
            f"  {count_of(report['waiting_runs'], 'run')} waiting for chunks {show_ranges(report['missing'])}"
        )
    behind = "" if report["current"] or not report["release"] else " (of an earlier plan)"
    return "\n".join([*lines, f"  release: {report['release'] or 'none yet'}{behind}"])
