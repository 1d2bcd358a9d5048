"""Cross-validation splits that keep each group, such as a subject or a video, in one fold."""

from typing import Any

import numpy as np

from napari_hemo.core.spectrum import Array


def assign_grouped_folds(groups: Any, count: int, strata: Any = None) -> Array:
    """Return a fold index per row, assigning the groups of each stratum round-robin.

    A group that spans strata counts in the rarest of them.

    >>> assign_grouped_folds(["a", "a", "b"], 2).tolist() in ([0, 0, 1], [1, 1, 0])
    True
    """
    group_names, group_ids = np.unique(np.asarray(groups), return_inverse=True)
    stratum_ids = np.unique(
        np.zeros(len(group_ids)) if strata is None else strata, return_inverse=True
    )[1]
    present = np.zeros((len(group_names), stratum_ids.max() + 1), bool)
    present[group_ids, stratum_ids] = True
    rarest_strata = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
    shuffled = np.random.default_rng(0).permutation(len(group_names))
    group_order = shuffled[np.argsort(rarest_strata[shuffled], kind="stable")]
    return (np.argsort(group_order) % count)[group_ids]
