import tracemalloc

import numpy as np
import pytest
import scipy.io
import tifffile
from envi_files import write_envi
from PIL import Image, ImageFilter

import napari_hemo as hemo
from napari_hemo.io.masks import read_labels, read_mask

LABELS = np.array([[0, 1, 2], [255, 1, 0]], np.uint8)


def test_every_format(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "a.png")
    Image.fromarray(LABELS).convert("RGBA").save(tmp_path / "b.png")
    tifffile.imwrite(tmp_path / "c.tif", LABELS.astype("f4"))
    np.savez(tmp_path / "d.npz", gt=LABELS, other=[1])
    write_envi(tmp_path / "e.img", LABELS[..., None])
    for path in tmp_path.iterdir():
        assert np.array_equal(read_labels(path), LABELS), path


def test_colour_images_pickles_and_corrupt_files_are_refused(tmp_path):
    Image.fromarray(np.dstack([LABELS, LABELS.max() - LABELS, LABELS])).save(tmp_path / "a.png")
    np.save(tmp_path / "b.npy", np.array([{}]))
    for name in ("c.png", "d.npz", "e.tif"):
        (tmp_path / name).write_bytes(b"rubbish")
    for path in tmp_path.iterdir():
        with pytest.raises(hemo.HemoError, match=path.name):
            read_labels(path)


DISC = np.hypot(*(np.indices((60, 80)) - [[[25]], [[33]]])) < 14


def save_palette(colours, indices, **options):
    def save(path):
        image = Image.fromarray(indices.astype(np.uint8))
        image.putpalette(np.ravel(colours).tolist())
        image.save(path, **options)

    return save


def save_tiff(values, **options):
    return lambda path: tifffile.imwrite(path, values, **options)


def save_recompressed(path):
    Image.fromarray(DISC).convert("L").save(path, "jpeg", quality=60)
    Image.fromarray(np.array(Image.open(path))).save(path)


def blur_disc():
    return Image.fromarray(DISC).convert("L").filter(ImageFilter.GaussianBlur(1))


BLACK, WHITE, RED = (0, 0, 0), (255, 255, 255), (255, 0, 0)
DISC_FILES = {
    "grey.jpg": lambda path: Image.fromarray(DISC).convert("L").save(path, quality=60),
    "best.jpg": lambda path: Image.fromarray(DISC).convert("RGB").save(path, quality=100),
    "red.jpg": lambda path: Image.fromarray(np.uint8(DISC[..., None] * RED)).save(
        path, subsampling=0
    ),
    "red.png": lambda path: Image.fromarray(np.uint8(DISC[..., None] * RED)).save(path),
    "lossy.webp": lambda path: Image.fromarray(DISC).convert("RGB").save(path),
    "was_jpeg.png": save_recompressed,
    "soft.png": lambda path: blur_disc().save(path),
    "soft_palette.png": lambda path: blur_disc().convert("RGB").quantize(64).save(path),
    "ink_on_glass.png": lambda path: Image.fromarray(
        np.uint8(DISC[..., None] * (0, 0, 0, 255))
    ).save(path),
    "bilevel.bmp": lambda path: Image.fromarray(DISC).save(path),
    "fax.tif": lambda path: Image.fromarray(DISC).save(path, compression="group4"),
    "white_first.png": save_palette([WHITE, BLACK], ~DISC),
    "white_first.gif": save_palette([WHITE, BLACK], ~DISC),
    "white_first.tif": save_palette([WHITE, BLACK], ~DISC),
    "red_first.png": save_palette([RED, BLACK], ~DISC),
    "black_first.png": save_palette([BLACK, RED], DISC),
    "red_on_white.png": save_palette([WHITE, RED], DISC),
    "transparent.png": save_palette([WHITE, BLACK], DISC, transparency=0),
    "white_is_zero.tif": save_tiff(~DISC, photometric="miniswhite"),
    "white_is_zero_8.tif": save_tiff(np.uint8(~DISC * 255), photometric="miniswhite"),
    "white_is_zero_labels.tif": save_tiff(np.uint8(DISC), photometric="miniswhite"),
    "imagej.tif": save_tiff(
        np.uint8(DISC * 255), photometric="miniswhite", description="ImageJ=1.54f\n", metadata=None
    ),
    "lzw.tif": save_tiff(np.uint8(DISC), compression="lzw"),
    "int64.tif": save_tiff(np.int64(DISC)),
    "bool.npy": lambda path: np.save(path, DISC),
    "a.mat": lambda path: scipy.io.savemat(path, {"mask": DISC, "count": 3}),
}


@pytest.mark.parametrize("name", DISC_FILES)
def test_a_mask_marks_the_same_pixels_in_every_job(name, tmp_path):
    DISC_FILES[name](tmp_path / name)
    mask, labels = read_mask(tmp_path / name), read_labels(tmp_path / name)
    assert np.count_nonzero(mask != DISC) <= 8
    assert np.array_equal(labels > 0, mask)
    assert labels.max() in (1, 255)


@pytest.mark.parametrize("has_palette", [False, True])
def test_many_class_numbers_are_not_shading(has_palette, tmp_path):
    labels = np.arange(120, dtype=np.uint8).reshape(10, 12).repeat(5, axis=0).repeat(5, axis=1)
    image = Image.fromarray(labels)
    if has_palette:
        image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(9, 255, 3 * 119).tolist()])
    image.save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), labels)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), labels > 0)


def test_an_oversized_mask_is_refused_before_decoding(tmp_path):
    tile, shape = np.zeros((1024, 1024), np.uint8), (13_312, 13_312)
    tiles = (tile for _ in range(13 * 13))
    tifffile.imwrite(
        tmp_path / "a.tif", tiles, shape=shape, dtype="u1", tile=tile.shape, compression="zstd"
    )
    np.savez_compressed(tmp_path / "a.npz", np.broadcast_to(False, shape))
    tracemalloc.start()
    for name in ("a.tif", "a.npz"):
        with pytest.raises(hemo.HemoError, match="limit of 150 megapixels"):
            read_mask(tmp_path / name)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20e6


def test_a_paged_mask_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.uint8([DISC, DISC]))
    with pytest.raises(hemo.HemoError, match="2 pages"):
        read_mask(tmp_path / "a.tif")


@pytest.mark.parametrize("transparent", [np.s_[0, 0], np.s_[:, -3:], np.s_[:]])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_opaque_marks_on_black_take_precedence_over_alpha(transparent, channel_count, tmp_path):
    labels = np.uint8(DISC * 255)
    labels[50:, :9] = 2
    alpha = np.full_like(labels, 255)
    alpha[transparent] = 0
    Image.fromarray(np.dstack([*[labels] * channel_count, alpha])).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), labels)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), labels > 0)


def test_grey_labels_on_a_transparent_background(tmp_path):
    Image.fromarray(LABELS).save(tmp_path / "a.png", transparency=0)
    np.testing.assert_array_equal(read_labels(tmp_path / "a.png"), LABELS)


def test_a_transparent_palette_entry_is_not_marked(tmp_path):
    indices = np.uint8(DISC)
    indices[0, 0] = 2
    save_palette([BLACK, WHITE, RED], indices, transparency=2)(tmp_path / "a.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png"), DISC)


def test_an_empty_transparent_layer_marks_nothing(tmp_path):
    Image.new("RGBA", (9, 9), (*WHITE, 0)).save(tmp_path / "a.png")
    assert not read_mask(tmp_path / "a.png").any()
    assert not read_labels(tmp_path / "a.png").any()


@pytest.mark.parametrize("grey", [np.zeros_like(DISC), np.where(DISC, 255, 40)])
@pytest.mark.parametrize("read", [read_mask, read_labels])
def test_an_ambiguous_background_is_refused(grey, read, tmp_path):
    alpha = np.full(DISC.shape, 255)
    alpha[0, 0] = 0
    Image.fromarray(np.uint8(np.dstack([grey, alpha]))).save(tmp_path / "a.png")
    with pytest.raises(hemo.HemoError, match="background is ambiguous"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_unequal_resolutions_do_not_resample_a_mask(suffix, tmp_path):
    Image.fromarray(np.uint8(DISC * 255)).save(path := tmp_path / f"a.{suffix}", dpi=(300, 150))
    np.testing.assert_array_equal(read_mask(path), DISC)
