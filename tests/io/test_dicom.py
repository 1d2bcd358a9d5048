"""DICOM transfer syntaxes, and directories of single-frame DICOM files."""

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

import napari_hemo as hemo

FRAME = np.random.default_rng(0).integers(0, 255, (32, 48, 3), np.uint8)


def create_dataset(frames=FRAME, **attributes):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.VLEndoscopicImageStorage
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SeriesNumber = "1.2", "1.2.3", 1
    dataset.set_pixel_data(frames, "RGB", 8)
    dataset.update(attributes)
    return dataset


def save_frame(path, instance_number, **attributes):
    dataset = create_dataset(InstanceNumber=instance_number, **attributes)
    dataset.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize(
    "syntax", [uid.DeflatedExplicitVRLittleEndian, uid.RLELossless, uid.JPEG2000Lossless]
)
def test_lossless_transfer_syntaxes(syntax, tmp_path):
    frames = np.stack([FRAME, ~FRAME])
    dataset = create_dataset(frames)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax == uid.JPEG2000Lossless:
        streams = [
            imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True) for frame in frames
        ]
        dataset.PixelData, dataset.PhotometricInterpretation = encapsulate(streams), "YBR_RCT"
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    study = hemo.open_study(tmp_path / "a.dcm")
    np.testing.assert_array_equal([study.frame(1), study.frame(0)], frames[::-1])


@pytest.mark.parametrize(
    ("keyword", "message"),
    [("StudyInstanceUID", "2 studies"), ("SeriesInstanceUID", "different series")],
)
def test_mixed_files_are_refused(keyword, message, tmp_path):
    save_frame(tmp_path / "a.dcm", 1)
    save_frame(tmp_path / "b.dcm", 1, **{keyword: "1.9"})
    with pytest.raises(hemo.HemoError, match=message):
        hemo.open_study(tmp_path)


def test_gaps_come_from_instance_numbers(tmp_path):
    for name, instance_number in {"1.907": 1, "1.15": 2, "1.400": 5, "1.3": 6}.items():
        save_frame(tmp_path / f"{name}.dcm", instance_number)
    expected = "Skipped: 2 missing frames, from gaps in the instance numbers (3-4)."
    assert hemo.open_study(tmp_path).notes == (expected,)


@pytest.mark.filterwarnings("ignore:Invalid value for VR")
def test_a_malformed_instance_number_gives_file_name_order(tmp_path):
    save_frame(tmp_path / "a.dcm", 2)
    save_frame(path := tmp_path / "b.dcm", 7777)
    path.write_bytes(path.read_bytes().replace(b"7777", b"n/a "))
    study = hemo.open_study(tmp_path)
    assert study.footage.names == ["a.dcm", "b.dcm"]
    assert "file name order" in study.notes[0]
    np.testing.assert_array_equal(study.frame(1), FRAME)


def create_frame_group(acquisition_datetime):
    content, group = pydicom.Dataset(), pydicom.Dataset()
    content.FrameAcquisitionDateTime, group.FrameContentSequence = acquisition_datetime, [content]
    return group


DATETIMES = ["20240101235959.5", "20240102000000", "20240102010000"]


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"FrameTimeVector": [0, 30, 500]}, [0, 0.03, 0.53]),
        ({"FrameTime": 500}, [0, 0.5, 1]),
        (
            {"PerFrameFunctionalGroupsSequence": list(map(create_frame_group, DATETIMES))},
            [0, 0.5, 3600.5],
        ),
        ({"FrameTime": 40}, None),
        ({"FrameTimeVector": [0, 500]}, None),
        ({"FrameTimeVector": [0, 500, -200]}, None),
        ({"CineRate": 2}, None),
    ],
)
def test_frame_times_exclude_playback_rates_and_malformed_values(attributes, expected, tmp_path):
    dataset = create_dataset(np.stack([FRAME] * 3), **attributes)
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    assert hemo.open_study(tmp_path / "a.dcm").times_s == pytest.approx(expected)


def test_acquisition_times_reach_the_result_without_dates(study, tmp_path):
    (directory := tmp_path / "frames").mkdir()
    for index, time in enumerate(DATETIMES):
        attributes = {"InstanceNumber": index, "AcquisitionDateTime": time}
        dataset = create_dataset(study.frame(index), **attributes)
        dataset.save_as(directory / f"{9 - index}.dcm", enforce_file_format=True)
    saved = hemo.capsule.scan(directory).with_options(capture_rate=1).save(tmp_path / "out")
    assert hemo.load(saved).times_s.tolist() == [0, 1, 2]
    assert hemo.load(saved).with_options(capture_rate=None).times_s.tolist() == [0, 0.5, 3600.5]
    assert "20240102" not in (saved / "run.json").read_text()
