"""The comparison of a detection with ground truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_hemo.core.spectrum import Array
from napari_hemo.evaluation.curves import Curves

if TYPE_CHECKING:
    import pandas as pd

# The paper's colour code. The map numbers them from 1, in this order.
OUTCOMES = {
    "hit": (230, 25, 25),
    "missed, but hit by the ideal filter": (255, 165, 0),
    "missed by both": (30, 90, 255),
    "false alarm": (150, 150, 150),
    "false alarm of the ideal filter alone": (0, 170, 60),
}


@dataclass(frozen=True, eq=False)
class Assessment:
    """The evaluation of a detection against ground truth.

    `outcomes` maps hits and misses when each detector marks as many pixels as contain blood.
    `ideal` has the curves of the matched filter for the scene's own mean blood spectrum, or is None
    if the cube is unavailable.
    """

    curves: Curves
    ideal: Curves | None
    dice: float
    outcomes: Array
    # The arguments that repeat it, and the description of the truth's file if it has one.
    arguments: dict[str, Any]
    truth_file: dict[str, Any] | None

    @property
    def auc_pr(self) -> float:
        return self.curves.auc_pr

    @property
    def auc_roc(self) -> float:
        return self.curves.auc_roc

    @property
    def figures(self) -> dict[str, float]:
        figures = {"auc_pr": self.auc_pr, "auc_roc": self.auc_roc, "dice": self.dice}
        if self.ideal is not None:
            figures |= {"ideal_auc_pr": self.ideal.auc_pr, "ideal_auc_roc": self.ideal.auc_roc}
        return figures

    @property
    def summary(self) -> str:
        ideal = f" (ideal filter {self.ideal.auc_pr:.2f})" if self.ideal else ""
        return (
            f"AUC(PR) {self.auc_pr:.2f}{ideal}, AUC(ROC) {self.auc_roc:.3f}, Dice {self.dice:.2f}."
        )

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        curves_by_detector = {"result": self.curves, "ideal": self.ideal}
        parts = [
            pd.DataFrame({"detector": name} | vars(detector_curves))
            for name, detector_curves in curves_by_detector.items()
            if detector_curves
        ]
        return pd.concat(parts, ignore_index=True)

    def over(self, picture: Array | None) -> Array:
        """Return the outcomes in the paper's colours, overlaid on a lightened copy of `picture`."""
        rgb = np.full((*self.outcomes.shape, 3), 255, np.uint8)
        if picture is not None:
            rgb = 191 + picture // 4
        marked = self.outcomes > 0
        rgb[marked] = np.array(list(OUTCOMES.values()))[self.outcomes[marked] - 1]
        return rgb
