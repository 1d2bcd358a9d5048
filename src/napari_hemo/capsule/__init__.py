"""Finding bleeding in capsule endoscopy."""

from napari_hemo.capsule.assessment import Assessment, evaluate, load_assessment
from napari_hemo.capsule.detectors import Frame, detector
from napari_hemo.capsule.model import Model, load
from napari_hemo.capsule.rule import calibrate_rule
from napari_hemo.capsule.scanning import scan
from napari_hemo.capsule.screening import Screening, load_result
from napari_hemo.capsule.training import train

__all__ = [
    "Assessment",
    "Frame",
    "Model",
    "Screening",
    "calibrate_rule",
    "detector",
    "evaluate",
    "load",
    "load_assessment",
    "load_result",
    "scan",
    "train",
]
