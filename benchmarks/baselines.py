"""Baseline implementations without this package. Each imports only what it needs.

Usage: python benchmarks/baselines.py NAME INPUT OUTPUT.npy [MODEL], for a cold-start timing.
"""

import pickle
import sys
from pathlib import Path

import numpy as np


def load_cube(header: Path) -> np.ndarray:
    import spectral

    return np.asarray(spectral.open_image(str(header)).load())


def copy_cube(header: Path) -> None:
    import spectral

    copy = header.with_name("their copy.hdr")
    spectral.envi.save_image(str(copy), spectral.open_image(str(header)), force=True)


def detect_two_stage(header: Path, target=None, bands=slice(None)) -> np.ndarray:
    """Run the blood paper's two-stage pipeline with Spectral Python."""
    import spectral

    values = load_cube(header)[:, :, bands]
    values = values / np.median(values, axis=2, keepdims=True)
    target = values[5, 5] if target is None else target[bands] / np.median(target[bands])
    background = spectral.calc_stats(values)
    first = spectral.matched_filter(values, target, background)
    best = values.reshape(-1, len(target))[np.argsort(first, axis=None)[-1000:]]
    return spectral.matched_filter(values, best.mean(axis=0), background)


def detect_one_stage(header: Path, method: str) -> np.ndarray:
    import spectral

    values = load_cube(header)
    values = values / np.median(values, axis=2, keepdims=True)
    if method == "spectral-angle":
        return spectral.spectral_angles(values, values[5, 5][None])
    return (spectral.ace if method == "ace" else spectral.matched_filter)(values, values[5, 5])


def spatter(path: Path) -> np.ndarray:
    """Threshold, open, label, and one ellipse for each region."""
    from PIL import Image
    from scipy import ndimage
    from skimage import filters, measure

    Image.MAX_IMAGE_PIXELS = None
    grey = np.asarray(Image.open(path).convert("L"))
    mask = grey <= filters.threshold_otsu(grey[::8, ::8])
    labels, _ = ndimage.label(ndimage.binary_opening(mask, iterations=4))
    properties = ("centroid", "axis_major_length", "axis_minor_length", "orientation")
    return np.column_stack([*measure.regionprops_table(labels, properties=properties).values()])


def read_vein_spectra(header: Path) -> np.ndarray:
    values = load_cube(header)
    return values.reshape(-1, values.shape[2])


def compute_vein_textures(header: Path) -> np.ndarray:
    """Compute scikit-image's trainable-segmentation features on three broad bands."""
    from skimage.feature import multiscale_basic_features

    broad = np.dstack([part.mean(axis=2) for part in np.array_split(load_cube(header), 3, axis=2)])
    features = multiscale_basic_features(broad, sigma_min=1, sigma_max=12, channel_axis=2)
    return features.reshape(-1, features.shape[2])


def create_vein_pipeline(components: int):
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    return make_pipeline(PCA(components), StandardScaler(copy=False), LinearSVC())


def create_vein_forest():
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(50, n_jobs=-1, max_depth=10, max_samples=0.2, random_state=0)


def predict_veins_by_spectrum(header: Path, model: Path) -> np.ndarray:
    return pickle.loads(Path(model).read_bytes()).decision_function(read_vein_spectra(header))


def predict_veins_by_texture(header: Path, model: Path) -> np.ndarray:
    return pickle.loads(Path(model).read_bytes()).predict(compute_vein_textures(header))


def _train_on_pixels(directory: Path, features, model):
    from PIL import Image

    headers = sorted(directory.glob("*.hdr"))
    truth = [np.ravel(Image.open(header_path.with_suffix(".png"))) for header_path in headers]
    return model.fit(np.vstack([*map(features, headers)]), np.concatenate(truth))


def train_vein_forest(directory: Path):
    return _train_on_pixels(directory, compute_vein_textures, create_vein_forest())


def train_vein_svm(directory: Path):
    return _train_on_pixels(directory, read_vein_spectra, create_vein_pipeline(30))


def frames(path: Path):
    import av

    with av.open(str(path)) as container:
        yield from (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))


def capsule(path: Path) -> np.ndarray:
    """The published rule, a frame at a time."""
    from scipy import ndimage

    def is_bleeding(frame: np.ndarray) -> bool:
        colours, typical = frame.astype(float), np.array([109.0, 37, 13])
        length, reference = np.linalg.norm(colours, axis=2), np.linalg.norm(typical)
        bright = 1 - np.abs(length - reference) / reference >= 0.754
        red = colours @ typical / np.maximum(length * reference, 1e-9) >= 0.96
        regions = ndimage.label(bright & red & (frame.max(axis=2) >= 20), np.ones((3, 3)))[0]
        return np.bincount(regions.ravel())[1:].max(initial=0) >= 50

    return np.array([is_bleeding(image) for image in frames(path)])


def segment_stain(path: Path) -> np.ndarray:
    from PIL import Image
    from skimage.color import rgb2gray
    from skimage.segmentation import chan_vese

    return chan_vese(rgb2gray(Image.open(path)))


def compute_stain_features(frame: np.ndarray) -> np.ndarray:
    """Compute HOG and colour histogram features at the stain paper's 224 x 224 pixels."""
    from skimage.feature import hog
    from skimage.transform import resize

    small = resize(frame, (224, 224))
    colours = np.histogramdd(small.reshape(-1, 3), 4, [(0, 1)] * 3)[0].ravel() / 224**2
    return np.append(hog(small, pixels_per_cell=(16, 16), channel_axis=2), colours)


def classify_stains(path: Path, model: Path) -> np.ndarray:
    rows = [compute_stain_features(frame) for frame in frames(path)]
    return pickle.loads(Path(model).read_bytes()).predict(rows)


def train_stain_svm(directory: Path):
    """Train with four augmented copies, and a grid search nested in ten folds."""
    from PIL import Image
    from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
    from sklearn.svm import SVC

    files = sorted(directory.glob("*/*.png"))
    images = (np.asarray(Image.open(item)) for item in files)
    rows = [
        compute_stain_features(copy)
        for item in images
        for copy in (item, item[::-1], item[:, ::-1], item[::-1, ::-1], item // 2)
    ]
    labels = np.repeat([item.parent.name for item in files], 5)
    search = GridSearchCV(SVC(), {"C": (1, 10, 100)}, cv=3)
    cross_val_score(search, rows, labels, groups=np.arange(len(rows)) // 5, cv=GroupKFold(10))
    return search.fit(rows, labels)


if __name__ == "__main__":
    name, source, output, *more = sys.argv[1:]
    np.save(output, globals()[name](Path(source), *more))
