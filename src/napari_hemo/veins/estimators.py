"""The published method's reducers and classifier, as scikit-learn estimators."""

from napari_hemo.learning.reducers import PCA, FoldedPCA, WaLuMI
from napari_hemo.learning.svm import LinearSvm

__all__ = ["PCA", "FoldedPCA", "LinearSvm", "WaLuMI"]
