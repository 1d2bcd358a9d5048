"""Paged files, DICOM, directories of frames, and the display metadata of videos."""

import io
from fractions import Fraction

import av
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom.encaps import encapsulate

import napari_hemo as hemo
from napari_hemo.io.formats import VIDEO, guess_format
from napari_hemo.io.video import write_video

FRAMES = np.zeros((12, 32, 48, 3), np.uint8)
FRAMES[:, :16, :24] = 190, 40, 40
FRAMES[:, 16:, 24:] = (30 + 16 * np.arange(12))[:, None, None, None]


def read_frames(path):
    study = hemo.open_study(path)
    return list(study.footage.read(0, len(study)))


def assert_frames_close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(np.array(actual, int) - expected).mean(axis=(1, 2, 3)).max() < 3


def encode_jpeg(frame):
    Image.fromarray(frame).save(content := io.BytesIO(), "jpeg", quality=95, subsampling=0)
    return content.getvalue()


def save_dicom(path, frames, syntax=pydicom.uid.ExplicitVRLittleEndian, fragments=None, **fields):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.VideoEndoscopicImageStorage
    dataset.PatientName, dataset.PatientID = "Example^Erika", "ID-4711"
    interpretation = "RGB" if frames.ndim == 4 else "MONOCHROME2"
    dataset.set_pixel_data(frames[0] if len(frames) == 1 else frames, interpretation, 8)
    dataset.update(fields)
    if fragments:
        dataset.PixelData = encapsulate(fragments, has_bot=False)
        dataset["PixelData"].VR = "OB"
        dataset.PhotometricInterpretation = "YBR_FULL"
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def test_dicom_transfer_syntaxes(tmp_path):
    fragments = list(map(encode_jpeg, FRAMES))
    stream = write_video(tmp_path / "a.mp4", FRAMES, crf="5").read_bytes()
    for path in (
        save_dicom(tmp_path / "IM0001", FRAMES),
        save_dicom(tmp_path / "a.dcm", FRAMES, pydicom.uid.JPEGBaseline8Bit, fragments),
        save_dicom(tmp_path / "b.dcm", FRAMES, pydicom.uid.MPEG4HP41, [stream]),
    ):
        assert_frames_close(read_frames(path), FRAMES)
        assert_frames_close([hemo.open_study(path).frame(7)], FRAMES[7:8])


def test_dicom_polarity(tmp_path):
    grey = FRAMES[..., 0]
    path = save_dicom(tmp_path / "a.dcm", 255 - grey, PhotometricInterpretation="MONOCHROME1")
    np.testing.assert_array_equal(np.array(read_frames(path))[..., 1], grey)


def test_damaged_dicom_frames_are_unreadable(tmp_path):
    fragments = [b"junk" * 9 if index == 3 else encode_jpeg(FRAMES[index]) for index in range(12)]
    frames = read_frames(
        save_dicom(tmp_path / "a.dcm", FRAMES, pydicom.uid.JPEGBaseline8Bit, fragments)
    )
    assert [index for index, frame in enumerate(frames) if frame is None] == [3]
    assert_frames_close(frames[4:], FRAMES[4:])
    path = save_dicom(tmp_path / "b.dcm", FRAMES)
    path.write_bytes(path.read_bytes()[: -FRAMES[:2].nbytes])
    assert [frame is None for frame in read_frames(path)] == [False] * 10 + [True] * 2


def test_single_dicom_frames_follow_their_instance_numbers(tmp_path):
    for index, name in enumerate("dbca"):
        save_dicom(tmp_path / name, FRAMES[index : index + 1], InstanceNumber=index + 1)
    np.testing.assert_array_equal(read_frames(tmp_path), FRAMES[:4])


def test_a_capsule_report_names_no_patient(study, tmp_path):
    frames = np.array(list(study.footage.read(20, 24)))
    (directory := tmp_path / "Mustermann_Erika").mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(directory / f"{index}.png")
    for source in (save_dicom(tmp_path / "a.dcm", frames), directory):
        screening = hemo.capsule.scan(source)
        report = hemo.write_report(screening, tmp_path / "a.html", overwrite=True).read_text()
        assert not any(word in report for word in ("Erika", "Mustermann", "ID-4711"))
    report = hemo.write_report(screening, tmp_path / "b.html", include_names=True).read_text()
    assert "Mustermann_Erika" in report


def test_tiff_pages_and_their_truncation(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for frame in FRAMES:
            writer.write(frame, compression="lzw")
    np.testing.assert_array_equal(read_frames(path), FRAMES)
    assert len(hemo.stains.segment(path).frames) == 12
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "truncated" in hemo.open_study(path).notes[0]


def test_deep_frames_share_one_white_level(tmp_path):
    for index, level in enumerate((4095, 1000, 200)):
        Image.fromarray(np.full((9, 9), level, np.uint16)).save(tmp_path / f"{index}.png")
    assert [frame[0, 0, 0] for frame in read_frames(tmp_path)] == [255, 62, 12]


def test_gaps_and_other_files_are_reported(study, tmp_path):
    for number in (1, 2, 3, 7, 9):
        Image.fromarray(study.frame(number)).save(tmp_path / f"frame_{number:03}.jpg")
    (tmp_path / "frame_010.dng").touch()
    tifffile.imwrite(tmp_path / "clip.tif", FRAMES)
    summary = hemo.capsule.scan(tmp_path).summary
    assert "4 missing frames, from gaps in the file numbers (4-6, 8)" in summary
    assert "Not part of these frames: 1 .dng file, 1 .tif file." in summary
    assert "clip" not in summary


def test_an_animation_is_not_one_frame(tmp_path):
    first, *others = map(Image.fromarray, FRAMES)
    first.save(tmp_path / "a.webp", save_all=True, append_images=others)
    with pytest.raises(hemo.HemoError, match="12 frames"):
        hemo.open_study(tmp_path / "a.webp")


@pytest.mark.parametrize(
    ("name", "codec"), [("a.wmv", "wmv2"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264")]
)
def test_containers(name, codec, tmp_path):
    path = write_video(tmp_path / name, FRAMES, codec, g="4", qmin="2", qmax="4", b="1M")
    study = hemo.open_study(path)
    assert not study.notes
    assert_frames_close([study.frame(index) for index in range(11, -1, -1)], FRAMES[::-1])


def encode_video(path, configure, first_pts=0, **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "5", "g": "4"} | options)
        stream.cctx.height, stream.cctx.width = FRAMES.shape[1:3]
        configure(container, stream)
        for index, pixels in enumerate(FRAMES):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = first_pts + index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_display_matrix_matches_ffmpeg(degrees, is_mirrored, tmp_path):
    """FFmpeg rotates counter-clockwise, and then mirrors."""
    path = encode_video(
        tmp_path / "a.mp4",
        lambda _, stream: stream.set_display_rotation(degrees, hflip=is_mirrored),
    )
    expected = np.rot90(FRAMES, degrees // 90, axes=(1, 2))
    assert_frames_close(read_frames(path), expected[:, :, ::-1] if is_mirrored else expected)


def test_sample_aspect_ratio(tmp_path):
    def configure(_, stream):
        stream.cctx.sample_aspect_ratio = Fraction(2)

    assert_frames_close(
        read_frames(encode_video(tmp_path / "a.mp4", configure)), FRAMES.repeat(2, axis=2)
    )


def test_an_edit_list_hides_frames_without_losing_any(tmp_path):
    path = encode_video(tmp_path / "a.mp4", lambda *_: None, first_pts=-6)
    assert not hemo.open_study(path).notes
    assert_frames_close(read_frames(path), FRAMES[6:])


def test_a_latin_1_title_does_no_harm(tmp_path):
    path = encode_video(
        tmp_path / "a.mkv", lambda container, _: container.metadata.update(title="Muller")
    )
    path.write_bytes(path.read_bytes().replace(b"Muller", b"M\xfcller"))
    assert_frames_close(read_frames(path), FRAMES)


@pytest.mark.parametrize(("name", "codec"), [("a.m2v", "mpeg2video"), ("a.h264", "libx264")])
def test_elementary_streams_are_videos(name, codec, tmp_path):
    path = tmp_path / name
    encoded = write_video(tmp_path / "a.ts", FRAMES, codec, g="4", qmin="2", qmax="4", b="1M")
    with av.open(str(encoded)) as container:
        path.write_bytes(b"".join(map(bytes, container.demux(video=0))))
    assert guess_format(path) is VIDEO
    assert_frames_close(read_frames(path), FRAMES)
