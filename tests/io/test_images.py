"""A file gives the same pixels as a still, a frame and a mask."""

import io
import struct
import zlib

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import napari_hemo as hemo
from napari_hemo.io.images import decoder
from napari_hemo.io.masks import read_mask

COLOURS = np.array([[(190, 40, 40), (50, 170, 60)], [(50, 60, 180), (0, 0, 0)]], np.uint8)
RGB = COLOURS.repeat(16, axis=0).repeat(24, axis=1)
GREY = RGB[..., 1]


def save_heic(path):
    import pillow_heif

    pillow_heif.from_pillow(Image.fromarray(RGB)).save(path, quality=-1, chroma=444)


def save_with_thumbnail_first(path):
    with tifffile.TiffWriter(path) as writer:
        writer.write(RGB[::4, ::4], subfiletype=1)
        writer.write(RGB)


def save_tiff(samples, **options):
    return lambda path: tifffile.imwrite(path, samples, **options)


def save_with_pillow(mode="RGB", **options):
    image = Image.fromarray(RGB)
    return lambda path: (image.quantize(4) if mode == "P" else image.convert(mode)).save(
        path, **options
    )


LOSSLESS = {
    "a.png": save_with_pillow(),
    "palette.png": save_with_pillow("P"),
    "opaque.png": save_with_pillow("RGBA"),
    "a.bmp": save_with_pillow(),
    "palette.bmp": save_with_pillow("P"),
    "a.gif": save_with_pillow("P"),
    "a.ppm": save_with_pillow(),
    "a.webp": save_with_pillow(lossless=True),
    "png_misnamed.jpg": save_with_pillow(format="png"),
    "lzw.tif": save_with_pillow(compression="tiff_lzw"),
    "palette.tif": save_with_pillow("P"),
    "zstd.tif": save_tiff(RGB, compression="zstd"),
    "planar.tif": save_tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "big_endian_16.tif": save_tiff(RGB.astype(">u2") * 257, byteorder=">", bigtiff=True),
    "float.tif": save_tiff(RGB / 255, photometric="rgb"),
    "half.tif": save_tiff((RGB / 255).astype("f2"), photometric="rgb"),
    "nir.tif": save_tiff(np.dstack([RGB, GREY]), photometric="rgb", extrasamples=[0]),
    "thumbnail.tif": save_with_thumbnail_first,
    "16.png": lambda path: pyvips.Image.new_from_array(
        RGB.astype("u2") * 257, interpretation="rgb16"
    ).pngsave(str(path), bitdepth=16),
}
LOSSY = {
    "a.jpg": save_with_pillow(quality=95, subsampling=0),
    "progressive.jpg": save_with_pillow(quality=95, subsampling=0, progressive=True),
    "jpeg.tif": save_with_pillow(compression="jpeg", quality=95),
    "a.heic": save_heic,
}


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("name", LOSSLESS | LOSSY)
def test_still_and_frame_are_identical(name, is_streamed, tmp_path, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(decoder, "_STREAMING_PIXELS", 1)
    (LOSSLESS | LOSSY)[name](tmp_path / name)
    still = hemo.open_scan(tmp_path / name).preview
    np.testing.assert_array_equal(hemo.open_study(tmp_path / name).frame(0), still)
    np.testing.assert_allclose(still.astype(int), RGB, atol=0 if name in LOSSLESS else 4)
    assert np.array_equal(read_mask(tmp_path / name), RGB.any(axis=2))


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_jpeg_shortcut_equals_libvips(subsampling, tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (45, 77, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg", subsampling=subsampling)
    frame = hemo.open_study(tmp_path / "a.jpg").frame(0)
    np.testing.assert_array_equal(frame, hemo.open_scan(tmp_path / "a.jpg").preview)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
def test_orientation_matches_pillow(orientation, suffix, tmp_path):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = orientation
    image = Image.fromarray(RGB)
    image.save(path, exif=exif, lossless=True)
    image.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(image))
    np.testing.assert_array_equal(hemo.open_scan(path).preview, expected)
    np.testing.assert_array_equal(hemo.open_study(path).frame(0), expected)
    np.testing.assert_array_equal(read_mask(path), expected.any(axis=2))


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_icc_profile_matches_littlecms(suffix, tmp_path):
    profile = pyvips.Image.profile_load("p3")
    options = {"lossless": True, "quality": 100, "subsampling": 0} if suffix != "tif" else {}
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}", icc_profile=profile, **options)
    source, target = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    expected = np.asarray(ImageCms.profileToProfile(Image.fromarray(RGB), source, target), int)
    assert np.abs(expected - RGB).max() > 10
    np.testing.assert_allclose(hemo.open_scan(path).preview, expected, atol=3)
    np.testing.assert_allclose(hemo.open_study(path).frame(0), expected, atol=3)


@pytest.mark.parametrize("profile", [pyvips.Image.profile_load("srgb"), b"0" * 16 + b"RGB " * 50])
def test_srgb_or_corrupt_profile_changes_nothing(profile, tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(hemo.open_scan(tmp_path / "a.png").preview, RGB)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_white_is_zero_and_alpha(is_streamed, tmp_path, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(decoder, "_STREAMING_PIXELS", 1)
    tifffile.imwrite(tmp_path / "a.tif", 255 - GREY, photometric="miniswhite")
    np.testing.assert_array_equal(hemo.open_scan(tmp_path / "a.tif").preview[..., 0], GREY)
    alpha = np.where(GREY > 0, 255, 0).astype(np.uint8)
    for meaning in (1, 2):
        path = tmp_path / f"{meaning}.tif"
        tifffile.imwrite(path, np.dstack([RGB, alpha]), photometric="rgb", extrasamples=[meaning])
        expected = np.where(alpha[..., None], RGB, 255)
        np.testing.assert_array_equal(hemo.open_scan(path).preview, expected)


def test_unanalysed_pages_and_channels_are_named(tmp_path):
    pages = np.full((2, 60, 80), 240, np.uint8)
    pages[1, 20:30, 30:44] = 40
    tifffile.imwrite(tmp_path / "a.tif", pages, resolution=(600, 600))
    assert "2 pages, only the first" in hemo.spatter.measure(tmp_path / "a.tif").summary
    outline = hemo.stains.segment(hemo.open_scan(tmp_path / "a.tif", page=1))
    assert outline.mask.any()
    assert hemo.rerun(outline.save(tmp_path / "out")).is_same
    assert hemo.load(tmp_path / "out").scan.page == 1
    LOSSLESS["nir.tif"](tmp_path / "nir.tif")
    assert "4 channels" in hemo.stains.segment(tmp_path / "nir.tif").summary


def test_ultra_hdr_opens_as_its_base_image(tmp_path):
    linear = pyvips.Image.new_from_array(RGB, interpretation="srgb").colourspace("scrgb")
    linear.uhdrsave(str(path := tmp_path / "a.jpg"))
    assert pyvips.Image.new_from_file(str(path)).get("vips-loader") == "uhdrload"
    assert hemo.open_scan(path).preview.shape == RGB.shape
    np.testing.assert_array_equal(hemo.open_scan(path).preview, hemo.open_study(path).frame(0))


@pytest.mark.parametrize("name", ["a.dng", "renamed.tif"])
@pytest.mark.parametrize("opener", [hemo.open_scan, hemo.open_study, hemo.open_cube, read_mask])
def test_dng_is_refused_by_name(name, opener, tmp_path):
    with tifffile.TiffWriter(tmp_path / name) as writer:
        writer.write(RGB, subfiletype=1, subifds=1, extratags=[(50706, 1, 4, (1, 4, 0, 0))])
        writer.write(GREY.repeat(4, axis=0))
    with pytest.raises(hemo.HemoError, match="DNG"):
        opener(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.nef", b"MM\0*", "camera raw"),
        ("a.psd", b"8BPS\0\1", "Photoshop"),
        ("a.jpg", b"%PDF-1.7", "PDF"),
        ("a.fits", b"SIMPLE  =", "FITS"),
        ("a.txt", b"##TITLE=blood\n1 2\n3 4\n", "JCAMP"),
        ("a.xls", b"", "Excel 97"),
    ],
)
def test_unsupported_formats_are_named(name, content, expected, tmp_path):
    (tmp_path / name).write_bytes(content)
    for opener in (hemo.open_scan, hemo.open_study, hemo.open_cube, hemo.read_spectra):
        with pytest.raises(hemo.HemoError, match=expected):
            opener(tmp_path / name)


def save_png_with_density(path, x_density, y_density, unit):
    Image.fromarray(RGB).save(content := io.BytesIO(), "png")
    chunk = b"pHYs" + struct.pack(">IIB", x_density, y_density, unit)
    chunk = struct.pack(">I", 9) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(content.getvalue()[:33] + chunk + content.getvalue()[33:])


@pytest.mark.parametrize(("density", "width"), [((300, 300), 48), ((0, 1), 48), ((2, 3), 72)])
def test_unitless_density_is_only_an_aspect_ratio(density, width, tmp_path):
    save_png_with_density(path := tmp_path / "a.png", *density, unit=0)
    scan = hemo.open_scan(path)
    assert (scan.dpi, scan.suggested_dpi, scan.preview.shape) == (None, None, (32, width, 3))
    assert hemo.open_study(path).shape == read_mask(path).shape == (32, width)


def test_png_text_does_not_hide_the_image(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("XML:com.adobe.xmp", "x" * 3 * 2**20)
    Image.fromarray(RGB).save(tmp_path / "a.png", pnginfo=text)
    np.testing.assert_array_equal(hemo.open_scan(tmp_path / "a.png").preview, RGB)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(
    "compression", ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"]
)
def test_ycbcr_tiff_is_converted(compression, is_streamed, tmp_path, monkeypatch):
    if is_streamed:
        monkeypatch.setattr(decoder, "_STREAMING_PIXELS", 1)
    Image.fromarray(RGB).convert("YCbCr").save(path := tmp_path / "a.tif", compression=compression)
    np.testing.assert_allclose(hemo.open_scan(path).preview.astype(int), RGB, atol=4)
    np.testing.assert_allclose(hemo.open_study(path).frame(0).astype(int), RGB, atol=4)


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
def test_ycbcr_reference_levels_are_applied(planarconfig, tmp_path):
    samples = np.full((16, 16, 3), (81, 90, 240), np.uint8)  # Pure red in BT.601's video range.
    references = (16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1)
    samples = samples if planarconfig == "contig" else np.moveaxis(samples, 2, 0)
    tifffile.imwrite(
        path := tmp_path / "a.tif",
        samples,
        photometric="ycbcr",
        planarconfig=planarconfig,
        subsampling=(1, 1),
    )
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["ReferenceBlackWhite"].overwrite(references)
    np.testing.assert_allclose(hemo.open_scan(path).preview[0, 0].astype(int), (255, 0, 0), atol=2)


def test_subsampled_ycbcr_tiff_is_converted(tmp_path):
    Image.new("YCbCr", (16, 16)).save(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
        file.filehandle.seek(file.pages.first.dataoffsets[0])
        file.filehandle.write(bytes([57, 57, 57, 57, 112, 187]) * 64)
    np.testing.assert_allclose(
        hemo.open_scan(path).preview[5, 5].astype(int), (140, 20, 30), atol=2
    )


@pytest.mark.parametrize("page", [0.0, 1.0, True, "1"])
def test_page_must_be_an_integer(page, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([GREY, GREY]))
    with pytest.raises(hemo.HemoError, match="page must be an integer"):
        hemo.open_scan(tmp_path / "a.tif", page=page)
