"""Finding blood in a hyperspectral cube."""

from napari_hemo.blood.assessment import Assessment, assess
from napari_hemo.blood.detection import detect
from napari_hemo.blood.detectors import detector
from napari_hemo.blood.result import Detection, load
from napari_hemo.blood.scenarios import reproduce
from napari_hemo.blood.scene import Scene
from napari_hemo.blood.targets import Region

__all__ = [
    "Assessment",
    "Detection",
    "Region",
    "Scene",
    "assess",
    "detect",
    "detector",
    "load",
    "reproduce",
]
