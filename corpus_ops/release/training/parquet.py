"""What to paste into TRL and Megatron-Bridge, which read packs or exported tokens."""

import json

from corpus_ops.engine.store.releases import Release
from corpus_ops.release.training.phases import has_masks


def parquet_arguments(release: Release, split: str) -> dict[str, str]:
    """By trainer, the settings for training on one split. It is empty if neither has a use for the split."""
    splits, recipe = release.manifest["splits"], release.manifest["recipe"]
    if split not in splits:
        return {}
    folders = {"train": split}
    if splits.get("validation", {}).get("documents"):
        folders["validation"] = "validation"

    if splits[split].get("packed"):
        paths = {role: f"{release.location}/packed/{name}" for role, name in folders.items()}
        if recipe["pack"]["layout"] == "megatron-bridge":
            return {"Megatron-Bridge": _bridge(paths, recipe["pack"]["length"])}
        files = {role: f"{path}/*.parquet" for role, path in paths.items()}
        return {"TRL": _trl("parquet", files, "packing=False, padding_free=True, max_length=None")}
    if not has_masks(splits[split]):
        return {}
    export = recipe["export"]
    if not export or not export["tokens"] or recipe["mix"]:
        advice = "# For TRL, add `pack: {length: N}` to the recipe."
        if recipe["mix"] and recipe["mix"]["output"] == "blend":
            advice += " The mix then needs `output: merged`."
        return {"TRL": advice}
    files = {role: f"{release.location}/{name}/**" for role, name in folders.items()}
    return {"TRL": _trl("parquet" if export["format"] == "parquet" else "json", files, "max_length=None")}


def _bridge(paths: dict[str, str], length: int) -> str:
    lines = [
        "# Set the micro batch size to 1, and answer_only_loss, without which the stored mask is not used.",
        "enable_offline_packing: true",
        "offline_packing_specs:",
        f"  packed_sequence_size: {length}",
        f"  packed_train_data_path: {json.dumps(paths['train'])}",
    ]
    if "validation" in paths:
        lines.append(f"  packed_val_data_path: {json.dumps(paths['validation'])}")
    return "\n".join(lines)


def _trl(kind: str, files: dict[str, str], settings: str) -> str:
    return (
        f'dataset = datasets.load_dataset("{kind}", data_files={json.dumps(files)})\n'
        f"config = trl.SFTConfig({settings})"
    )
