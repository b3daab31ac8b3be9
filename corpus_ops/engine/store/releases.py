"""Releases as they lie in a store: their manifests, which is the latest, their history and their pins.

`release.publish` makes releases, and `references` finds the one that a user names.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from corpus_ops.engine.store import Store, paths, records
from corpus_ops.engine.store.digests import is_intact, is_present
from corpus_ops.engine.store.receipts import Counts, File
from corpus_ops.errors import DataError
from corpus_ops.notation import count_of, show_size, some

Manifest = dict[str, Any]
MANIFEST_FORMAT = 1
_BYTES_PER_ORIGIN = 12


class Published(records.Record):
    """The newest plan that gave a release, and the run that last made that release the latest."""

    plan: str
    planned: float
    promoted_by: str | None = None
    warnings: list[records.Notice] = []
    holds_out: bool = False  # whether the release has held-out documents, in case its manifest is lost
    # A manifest may have 30 MB, and the Corpora page lists every release.
    brief: dict[str, Any] | None = None


@dataclass(frozen=True)
class Release:
    """A finished release: its folder in a store, and its manifest."""

    store: Store
    folder: str
    manifest: Manifest

    @property
    def location(self) -> str:
        return f"{self.store.root}/{self.folder}".rstrip("/")

    def path(self, name: str) -> str:
        """The path of one of its files within the store."""
        return f"{self.folder}/{name}".lstrip("/")

    def file(self, name: str) -> File:
        return File(name=name, location=self.path(name), **self.manifest["files"][name])


def brief(manifest: Manifest) -> dict[str, Any]:
    """The figures that a list of releases shows."""
    tokens = None
    if manifest["tokenizer"]:
        tokens = sum(split["tokens"] for split in manifest["splits"].values())
    return {
        "id": manifest["id"],
        "created": manifest["created"],
        "documents": manifest["documents"]["written"],
        "tokens": tokens,
        "size": sum(file["size"] for file in manifest["files"].values()),
    }


def release_id(digests: dict[str, str]) -> str:
    """The id of the release that has these files, given as their SHA-256 by name."""
    return records.digest(sorted(digests.items()))[:16]


def sealed(manifest: Manifest) -> bytes:
    """A manifest's file: its content with a checksum."""
    return json.dumps({**manifest, "check": records.digest(manifest)[:16]}, indent=1).encode()


def manifest_path(folder: str) -> str:
    return f"{folder}/manifest.json".lstrip("/")


def damaged_manifest(store: Store, folder: str) -> DataError:
    return DataError(f"{store.root}/{manifest_path(folder)} is damaged. Run the recipe again to restore it.")


def find_release(store: Store, folder: str) -> Release | None:
    """The release in this folder, or None if its manifest is missing or damaged. A manifest is written last."""
    try:
        # It is decoded first, so that its bytes are gone while it is parsed. With 100,000 files it has 30 MB.
        manifest = json.loads((store.read(manifest_path(folder)) or b"").decode("utf-8-sig"))
        # Every manifest that has warnings was written with a checksum, so one without it is damaged.
        if {"check", "warnings"} & manifest.keys():
            if manifest.pop("check") != records.digest(manifest)[:16]:
                return None
        elif not _is_consistent(manifest):
            return None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    records.check_format(manifest, MANIFEST_FORMAT, f"{store.root}/{folder}")
    return Release(store, folder, manifest)


def _is_consistent(manifest: Manifest) -> bool:
    """Check a manifest of the first version, which has no checksum, against itself.

    Its id must be that of its files, and its counts must follow from the sizes of those files.
    """
    files = manifest["files"]
    splits = manifest["splits"]
    if manifest["id"] != release_id({path: file["sha256"] for path, file in files.items()}):
        return False
    for name, split in splits.items():
        width = 2 if split["prefixes"] and manifest["tokenizer"]["dtype"] == "uint16" else 4
        tokens = [files[f"{prefix}.bin"]["size"] // width for prefix in split["prefixes"]]
        if tokens != split.get("prefix_tokens", []) or sum(tokens) != split["tokens"]:
            return False
        if files[f"provenance/{name}.origins"]["size"] // _BYTES_PER_ORIGIN != split["documents"]:
            return False
        for key in ("prefix_documents", "text_documents"):
            if key in split and sum(split[key]) != split["documents"]:
                return False
    total = Counts(**manifest["documents"])
    return total.balanced and total.written == sum(split["documents"] for split in splits.values())


def latest_id(store: Store, recipe: str) -> str | None:
    try:
        return str(json.loads(store.read(f"{recipe}/latest.json".lstrip("/")) or b"")["release"])
    except (ValueError, KeyError, TypeError):
        return None


def latest_release(store: Store, recipe: str) -> Release | None:
    latest = latest_id(store, recipe)
    return find_release(store, paths.release_folder(recipe, latest)) if latest else None


def history(store: Store, recipe: str) -> dict[str, Published]:
    """The record of each release that the recipe has published, by the release's id, with the newest plan first."""
    folder = f"{recipe}/state/published"
    found = []
    for name in store.names(folder):
        if record := records.load(store, f"{folder}/{name}", Published):
            found.append((name.removesuffix(".json"), record))
    return dict(sorted(found, key=lambda item: (item[1].planned, item[0]), reverse=True))


def has_manifest(store: Store, recipe: str, release: str) -> bool:
    """Whether the release has a manifest, which is written last and removed first."""
    return store.size(manifest_path(paths.release_folder(recipe, release))) is not None


def release_ids(store: Store, recipe: str) -> list[str]:
    """The ids of the recipe's finished releases."""
    folder = f"{recipe}/releases".lstrip("/")
    return [name for name in store.names(folder) if has_manifest(store, recipe, name)]


def pin_path(recipe: str, release: str) -> str:
    """A pin is only the name of an empty file, so that no damage can undo it."""
    return f"{recipe}/state/pinned/{release}"


def pinned_ids(store: Store, recipe: str) -> list[str]:
    """The ids of the releases that `gc` must leave."""
    return store.names(f"{recipe}/state/pinned")


def list_releases(store: Store, recipe: str, warn: Callable[[str], None]) -> list[dict[str, Any]]:
    """The recipe's releases, newest first, as `releases --json` prints them."""
    latest = latest_id(store, recipe)
    pinned = pinned_ids(store, recipe)
    finished = release_ids(store, recipe)
    found = []
    # They are put in the order of their plans first, since `created` counts only whole seconds.
    for name in dict.fromkeys([*history(store, recipe), *finished]):
        if name not in finished:
            continue
        folder = paths.release_folder(recipe, name)
        release = find_release(store, folder)
        if not release:
            warn(str(damaged_manifest(store, folder)))
            continue
        found.append(
            {
                "id": name,
                "created": release.manifest["created"],
                "latest": name == latest,
                "pinned": name in pinned,
                "documents": release.manifest["documents"]["written"],
                "tokens": sum(split["tokens"] for split in release.manifest["splits"].values()),
            }
        )
    return sorted(found, key=lambda entry: str(entry["created"]), reverse=True)


def verify_release(release: Release) -> str:
    """Check every file of a release against its digest. Raises if one is damaged, and else returns a line to show."""
    files = [release.file(name) for name in release.manifest["files"]]
    faults = []
    for file in files:
        if is_intact(release.store, file):
            continue
        if is_present(release.store, file):
            faults.append(f"{file.name} has another digest")
        else:
            faults.append(f"{file.name} is missing or has another size")
    if faults:
        raise DataError(
            f"{release.location} is damaged: {some(faults)}. Run its recipe with --force to restore it."
        )
    size = show_size(sum(file.size for file in files))
    return f"{release.location}: all {count_of(len(files), 'file')} ({size}) have their recorded digests"
