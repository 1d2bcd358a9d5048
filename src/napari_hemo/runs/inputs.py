"""The inputs of a batch, each with a result name of its own."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from napari_hemo.core.paths import escape_undecodable
from napari_hemo.io.inputs import Input
from napari_hemo.runs.summary import SUMMARY_NAME


def assign_result_names(inputs: Sequence[Input]) -> dict[Path, str]:
    """Return a distinct directory name for each input.

    >>> inputs = [Input(Path("a/x.hdr"), "x"), Input(Path("b/x.bil.hdr"), "x")]
    >>> list(assign_result_names(inputs).values())
    ['a_x', 'b_x']
    """
    counts = Counter(entry.name.casefold() for entry in inputs)
    names, taken_names = {}, {SUMMARY_NAME}
    for entry in inputs:
        name = entry.name
        if counts[name.casefold()] > 1:
            # A link is named for its own directory, and not for that of its target.
            path = Path(os.path.abspath(entry.path))  # noqa: PTH100
            ancestors = (parent.name for parent in path.parents)
            name = f"{next((parent for parent in ancestors if parent != name), '')}_{name}"
        unique_name = name = escape_undecodable(name).lstrip(".") or "result"
        copy_number = 1
        while unique_name.casefold() in taken_names:
            copy_number += 1
            unique_name = f"{name}_{copy_number}"
        taken_names.add(unique_name.casefold())
        names[entry.path] = unique_name
    return names
