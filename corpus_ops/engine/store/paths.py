"""Where things lie in a store, and how to read a path back. Paths are relative to the store's root.

    _store/receipts/STAGE/KEY.json          the receipt of a unit
    _store/units/STAGE/KEY/ATTEMPT/NAME     a file that one attempt at that unit wrote
    _store/assets/SHA256                    a small input that is not a chunk, such as a tokenizer
    RECIPE/releases/ID/                     a release
    RECIPE/latest.json, plans/, state/      the recipe's own records

All recipes share `_store`, so a unit that two recipes need is built once.
"""

from typing import NamedTuple

RECEIPTS = "_store/receipts"
UNITS = "_store/units"
ASSETS = "_store/assets"
JOBS = "state/slurm"  # in a recipe's folder: the instructions, reports and logs of Slurm jobs
PARTIAL_DOWNLOADS = "partial"  # a folder in the store's scratch folder, with a file for each key


class UnitPath(NamedTuple):
    """The path of a file that a unit wrote, taken apart."""

    stage: str
    key: str
    attempt: str
    name: str


def receipts_folder(stage: str) -> str:
    return f"{RECEIPTS}/{stage}"


def receipt_path(stage: str, key: str) -> str:
    return f"{RECEIPTS}/{stage}/{key}.json"


def receipt_name(key: str) -> str:
    return f"{key}.json"


def parse_receipt_path(path: str) -> tuple[str, str]:
    """The stage and the key. For a receipt that is still being written, the key is the draft's name."""
    stage, _, name = path.removeprefix(f"{RECEIPTS}/").rpartition("/")
    return stage, name.removesuffix(".json")


def units_folder(stage: str) -> str:
    return f"{UNITS}/{stage}"


def unit_folder(stage: str, key: str) -> str:
    return f"{UNITS}/{stage}/{key}"


def attempt_folder(stage: str, key: str, attempt: str) -> str:
    return f"{UNITS}/{stage}/{key}/{attempt}"


def is_in_units(path: str) -> bool:
    return path.startswith(UNITS)


def parse_unit_path(path: str) -> UnitPath | None:
    """None for any path but that of a unit's file."""
    if not is_in_units(path):
        return None
    names = path.split("/", 5)[2:]
    if len(names) < 4:
        return None
    return UnitPath(*names)


def stage_folder_of(path: str) -> str:
    """For a receipt, the folder of its stage's receipts. For a unit's file, the folder of its stage's units."""
    return "/".join(path.split("/", 3)[:3])


def asset_path(sha256: str) -> str:
    return f"{ASSETS}/{sha256}"


def release_folder(recipe: str, release: str) -> str:
    """`recipe` is empty if the store was opened at the recipe's own folder."""
    return f"{recipe}/releases/{release}".lstrip("/")


def subfolder_of(path: str, folder: str) -> str | None:
    """The name of the subfolder of `folder` that holds the file, such as the id of a release, or None."""
    if not path.startswith(f"{folder}/"):
        return None
    name, slash, _ = path.removeprefix(f"{folder}/").partition("/")
    return name if slash else None
