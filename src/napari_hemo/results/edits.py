"""The manual work that a record holds: edits, painted masks, verdicts and landmarks."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

# Each of these options maps names to lists or mappings of single edits.
EDIT_OPTIONS = ("edits", "review")
_EDIT_IMAGES = ("edited", "corrections", "strokes")


def list_edit_tokens(options: Mapping[str, Any], recipe: Mapping[str, Any]) -> set[str]:
    """Return a token for each edit. It is the same before and after saving."""
    edits = set()
    for option in EDIT_OPTIONS:
        for name, value in options.get(option, {}).items():
            items = value.items() if isinstance(value, dict) else value
            edits |= {f"{name} {json.dumps(item)}" for item in items}
    for name in _EDIT_IMAGES:
        if recipe.get(name) is not None:
            image = np.ascontiguousarray(recipe[name], np.uint8)
            edits.add(f"{name} {hashlib.sha256(image.data).hexdigest()}")
    return edits
