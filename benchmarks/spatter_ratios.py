"""The `ratios` and `reversals` parts of `spatter_accuracy.py`, on Attinger's reduced scans."""

import re
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import napari_hemo as hemo
from napari_hemo.evaluation.ratios import compute_cross_entropy
from napari_hemo.spatter.validation import Validation

DPI = 17
REPEAT_COUNT = 4
APPARATUS_BY_PREFIX = {"R": "rifle", "H": "handgun", "C": "cylinder", "HP": "dowel"}


def list_scans(data: Path) -> dict[str, list[Path]]:
    return {
        name: sorted((data / "attinger_small" / name).iterdir()) for name in ("gunshot", "impact")
    }


def group_by_number(scans: dict[str, list[Path]], max_group_size: int) -> dict[str, int]:
    """Group consecutively numbered scans of one series, since their conditions are not recorded."""
    names = [path.stem for paths in scans.values() for path in paths]
    matches = [re.match(r"([A-Za-z]+)_?(\d+)", name) for name in names]
    keys = sorted((match[1], int(match[2]), match.string) for match in matches)
    runs = []
    for series, number, name in keys:
        if not runs or runs[-1][-1][:2] != (series, number - 1):
            runs.append([])
        runs[-1].append((series, number, name))
    groups = [
        group
        for run in runs
        for group in np.array_split([name for *_, name in run], -(-len(run) // max_group_size))
    ]
    return {str(name): index for index, group in enumerate(groups) for name in group}


def validate_ratios(data: Path) -> None:
    scans = list_scans(data)
    populations = {
        name: [hemo.spatter.measure(path, dpi=DPI) for path in paths]
        for name, paths in scans.items()
    }
    groups = group_by_number(scans, REPEAT_COUNT)
    cases = {
        "default": {
            "groups": {
                name: {"group": group, "apparatus": APPARATUS_BY_PREFIX[re.match("HP|.", name)[0]]}
                for name, group in groups.items()
            }
        },
        "ungrouped": {"groups": None},
        "whole runs grouped": {"groups": group_by_number(scans, 100)},
        "kde": {"density": "kde"},
    } | {name: {"features": name} for name in ("robust", "combined", "circular", "spherical")}
    for name, options in cases.items():
        reference = hemo.spatter.reference(populations, **{"groups": groups} | options)
        print(f"{name}: {reference.summary}", flush=True)
        if len(reference.errors_by_condition):
            print(reference.errors_by_condition)


def crop_image(image, top, bottom, left, right):
    height, width = image.shape[:2]
    return image[int(top * height) : int(bottom * height), int(left * width) : int(right * width)]


def adjust_exposure(image, gain=1.0, gamma=1.0):
    return (255 * gain * (image / 255) ** gamma).round().clip(0, 255).astype(np.uint8)


def compress_image(image, quality):
    buffer = BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


# None of these is a perturbation that the stability check applies.
PERTURBATIONS = {
    "original": lambda image: image,
    "central 50%": lambda image: crop_image(image, 0.25, 0.75, 0.25, 0.75),
    "central 75%": lambda image: crop_image(image, 0.125, 0.875, 0.125, 0.875),
    "right 65%": lambda image: crop_image(image, 0, 1, 0.35, 1),
    "top 65%": lambda image: crop_image(image, 0, 0.65, 0, 1),
    "gain 0.7": lambda image: adjust_exposure(image, gain=0.7),
    "gain 1.15": lambda image: adjust_exposure(image, gain=1.15),
    "gain 1.3": lambda image: adjust_exposure(image, gain=1.3),
    "gamma 0.7": lambda image: adjust_exposure(image, gamma=0.7),
    "gamma 1.4": lambda image: adjust_exposure(image, gamma=1.4),
    "JPEG 85": lambda image: compress_image(image, 85),
    "JPEG 40": lambda image: compress_image(image, 40),
    "rotated 30°": lambda image: np.asarray(
        Image.fromarray(image).rotate(30, Image.Resampling.BICUBIC, True, fillcolor="white")
    ),
}


def exclude_members(reference, is_excluded):
    """Return `reference` without the members in the mask `is_excluded`."""
    variant_count = len(reference.variants) // len(reference.patterns)
    return replace(
        reference,
        patterns=reference.patterns[~is_excluded],
        variants=reference.variants[~is_excluded.repeat(variant_count)],
        conditions=reference.conditions[~is_excluded],
        validation=Validation(reference.validation.table[~is_excluded]),
    )


def count_reversals(data: Path) -> None:
    """Weigh every perturbation of every scan under a reference without the scan's group."""
    scans = list_scans(data)
    groups = group_by_number(scans, REPEAT_COUNT)
    reference = hemo.spatter.reference(scans, groups, dpi=DPI)
    print(reference.summary, flush=True)
    # The blur check refuses most compressed images, which would hide any reversal among them.
    reference = replace(reference, record=reference.record.with_inputs(speck_blur=None))
    paths = [path for hypothesis_paths in scans.values() for path in hypothesis_paths]
    group_ids = np.array([groups[path.stem] for path in paths])
    weights = {}
    for path, group_id in zip(paths, group_ids, strict=True):
        held_out_reference = exclude_members(reference, group_ids == group_id)
        image = np.asarray(Image.open(path))
        weights[path.stem] = {
            name: held_out_reference.weigh(perturb(image), dpi=DPI)
            for name, perturb in PERTURBATIONS.items()
        }
    table, is_first = pd.DataFrame(weights).T, reference.validation.is_first
    print("Refused:", table.map(lambda weight: weight.lr is None).sum().to_dict())
    for kind, get_ratio in {
        "Reported": lambda weight: weight.log10_lr or 0.0,
        "As measured": lambda weight: weight.checks.get("as measured", 0.0),
    }.items():
        log10_lrs = table.map(get_ratio)
        signs = np.sign(log10_lrs) * (log10_lrs.abs() >= np.log10(2))
        is_reversed = signs.mul(signs["original"], axis=0) < 0
        summary = {
            "reversals": is_reversed.sum(),
            "conclusive": (signs != 0).sum(),
            "misleading": (signs.mul(np.where(is_first, 1, -1), axis=0) < 0).sum(),
            "Cllr": log10_lrs.apply(lambda column: compute_cross_entropy(column, is_first)),
        }
        print(f"{kind} ratios:\n{pd.DataFrame(summary).round(2)}")
        print("Reversed:", list(table.index[is_reversed.any(axis=1)]))
        print("Opposite in any two images:", (signs.max(axis=1) * signs.min(axis=1) < 0).sum())
        print((10 ** log10_lrs.loc[["Rp43", "HP_34"]]).round(2).T, flush=True)
