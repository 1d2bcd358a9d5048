import cv2
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import napari_hemo as hemo
from napari_hemo.capsule.features import blur_within_mask, create_gaussian_matrix
from napari_hemo.capsule.model import BUNDLED_MODEL_PATH, load_default_model
from napari_hemo.io.video import write_video

OUTSIDE = np.hypot(*np.indices((160, 160)) - 79.5) > 79
BLOOD_COLOURS = [
    (200, 30, 30),
    (150, 20, 20),
    (170, 55, 15),
    (109, 37, 13),
    (90, 15, 20),
    (60, 18, 22),
]


def test_masked_blur_equals_scipy():
    rng = np.random.default_rng(0)
    image, mask = rng.random((28, 28)), (rng.random((28, 28)) < 0.7).astype(float)
    numerator, denominator = (
        gaussian_filter(values, 1.5, mode="constant", truncate=6) for values in (image * mask, mask)
    )
    actual = blur_within_mask(image, mask, create_gaussian_matrix(1.5))
    np.testing.assert_allclose(actual, numerator / denominator, atol=1e-3)


def test_score_is_independent_of_the_batch_and_of_pixels_outside_the_field(study):
    network = load_default_model().network
    pixels = np.array([cv2.resize(study.frame(index), (56, 56)) for index in range(15, 26)])
    inside = np.tile(np.hypot(*np.indices((56, 56)) - 27.5) < 26, (len(pixels), 1, 1))
    expected = network.score_frames(pixels, inside)
    pixels[~inside] = (200, 0, 0)
    actual = [network.score_frames(frame[None], inside[:1])[0] for frame in pixels]
    assert np.array_equal(actual, expected)


def test_bundled_model_is_small():
    assert BUNDLED_MODEL_PATH.stat().st_size < 100_000


@pytest.mark.parametrize("colour", BLOOD_COLOURS)
@pytest.mark.parametrize("has_border", [False, True])
def test_clip_that_is_all_blood_is_flagged(colour, has_border, tmp_path):
    noise = np.random.default_rng(0).normal(0, 2, (4, 160, 160, 3))
    frames = (noise + colour).clip(0, 255).astype(np.uint8)
    frames[:, OUTSIDE & has_border] = 0
    for source in (frames, write_video(tmp_path / "blood.mp4", frames)):
        screening = hemo.capsule.scan(source)
        assert (screening.scores > 0).all()
        assert screening.mask(0)[~OUTSIDE].mean() > 0.5


def add_streaks(frame, rng):
    frame[110:] = (frame[110:] + rng.normal(0, 60, (50, 1, 1))).clip(0, 255)


def add_colour_noise(frame, rng):
    is_corrupt = rng.random(frame.shape[:2]) < 0.15
    frame[is_corrupt] = rng.integers(256, size=(is_corrupt.sum(), 3))


def add_random_blocks(frame, rng):
    for row, column in 16 * rng.integers(10, size=(20, 2)):
        frame[row : row + 16, column : column + 16] = rng.integers(256, size=3)


def fill_with_green(frame, rng):
    frame[112:] = (0, 135, 0)


def fill_with_grey(frame, rng):
    frame[112:] = 128


@pytest.mark.parametrize(
    "corrupt", [add_streaks, add_colour_noise, add_random_blocks, fill_with_green, fill_with_grey]
)
def test_corrupt_frame_is_unreadable(study, corrupt):
    frames = [study.frame(index).copy() for index in (5, 6, 25)]
    corrupt(frames[1], np.random.default_rng(0))
    screening = hemo.capsule.scan(frames)
    assert screening.frames["status"].tolist() == ["examined", "unreadable", "examined"]
    assert np.isnan(screening.scores[1])


def test_blood_beside_a_smooth_green_area_is_examined(study):
    frame = study.frame(25).copy()
    frame[110:] = (70, 150, 60)
    assert hemo.capsule.scan([frame]).frames["status"].tolist() == ["examined"]


def test_annotated_frame_is_examined(study):
    frame = cv2.resize(study.frame(25), (480, 480))
    cv2.circle(frame, (240, 240), 90, (0, 255, 0), 3)
    cv2.arrowedLine(frame, (90, 240), (150, 240), (0, 0, 255), 4)
    assert hemo.capsule.scan([frame]).scores[0] > 0


@pytest.mark.slow
def test_only_real_transmission_noise_is_unreadable(data):
    files = sorted(data.glob("capsule_kvasir/*/*.jpg")) + sorted(data.glob("capsule/[bn]*/*"))[::5]
    status = hemo.capsule.scan(files).frames["status"]
    actual = {files[index].name: name for index, name in status[status != "examined"].items()}
    assert actual == {"056.jpg": "unreadable", "188.jpg": "unreadable"}
