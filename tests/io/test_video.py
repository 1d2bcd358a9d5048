from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import napari_hemo as hemo
from napari_hemo.io.video import write_video

COUNT = 90
ENCODINGS = {
    "h264.mp4": ("libx264", {"g": "20", "bf": "3", "b_strategy": "0"}),
    "open_gop.mp4": ("libx264", {"x264-params": "keyint=14:open-gop=1:bframes=3:b-adapt=0"}),
    "one_key.mov": ("libx264", {"g": "500", "sc_threshold": "0"}),
    "h264.mkv": ("libx264", {"g": "20", "bf": "2"}),
    "h264.avi": ("libx264", {"g": "20", "bf": "3", "b_strategy": "0"}),
    "open_gop.avi": ("libx264", {"x264-params": "keyint=14:open-gop=1:bframes=3:b-adapt=0"}),
    "mpeg4.avi": ("mpeg4", {"g": "12", "bf": "2"}),
    "plain.avi": ("mpeg4", {"g": "12"}),
    "mjpeg.avi": ("mjpeg", {}),
    "mpeg2.mpg": ("mpeg2video", {"g": "12", "bf": "2"}),
    "mpeg1.mpg": ("mpeg1video", {"g": "15", "bf": "2"}),
}


def create_numbered_frames(count=COUNT):
    """Each frame shows its number in binary, over a moving texture."""
    texture = (
        np.random.default_rng(0).integers(60, 200, (16, 64, 3), np.uint8).repeat(4, 0).repeat(2, 1)
    )
    for number in range(count):
        frame = np.roll(texture, number, axis=1)
        frame[:16] = np.repeat(255 * (number >> np.arange(8) & 1), 16)[:, None]
        yield frame


def read_frame_number(frame):
    return int((frame[8, 8::16, 1] > 127) @ (1 << np.arange(8)))


def encode_video(directory, name):
    codec, options = ENCODINGS[name]
    return write_video(directory / name, create_numbered_frames(), codec, **options)


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_frame_has_one_number_however_it_is_reached(tmp_path, name):
    path = encode_video(tmp_path, name)
    study = hemo.open_study(path)
    assert (len(study), study.notes) == (COUNT, ())
    assert [read_frame_number(item) for item in study.footage.read(0, COUNT)] == list(range(COUNT))
    for number in np.random.default_rng(1).permutation(COUNT).tolist():
        assert read_frame_number(study.frame(number)) == number
    for number in range(0, COUNT, 7):
        assert read_frame_number(hemo.open_study(path).frame(number)) == number


def test_a_variable_rate_neither_repeats_nor_drops_frames(tmp_path):
    times = np.random.default_rng(0).integers(10, 900, COUNT).cumsum()
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", options={"g": "15", "bf": "3"})
        stream.cctx.width, stream.cctx.height = 128, 64
        stream.cctx.time_base = Fraction(1, 1000)
        for time, pixels in zip(times, create_numbered_frames(), strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = int(time)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    study = hemo.open_study(tmp_path / "a.mp4")
    assert len(study) == COUNT
    assert [read_frame_number(study.frame(n)) for n in range(COUNT - 1, -1, -1)] == list(
        range(COUNT)
    )[::-1]


@pytest.mark.parametrize("name", ["h264.mp4", "plain.avi", "mjpeg.avi", "h264.avi"])
def test_a_truncated_video_keeps_its_start_and_its_length(tmp_path, name):
    path = encode_video(tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    study = hemo.open_study(path)
    frames = list(study.footage.read(0, len(study)))
    assert len(study) == COUNT
    assert "cut short" in study.notes[0]
    assert [read_frame_number(item) for item in frames[:35]] == list(range(35))
    assert all(item is None for item in frames[-8:])


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".mkv", "libx264"), (".mpg", "mpeg2video"), (".avi", "mjpeg")]
)
def test_frames_lost_from_the_middle_are_owned_up_to(tmp_path, suffix, codec):
    noise = np.random.default_rng(0).integers(0, 255, (400, 64, 64, 3), np.uint8)
    path = write_video(tmp_path / f"a{suffix}", noise, codec, g="10")
    assert not hemo.open_study(path).notes
    content = bytearray(path.read_bytes())
    tenth = len(content) // 10
    content[4 * tenth : 5 * tenth] = bytes(tenth)
    path.write_bytes(content)
    assert "missing" in " ".join(hemo.open_study(path).notes)


def test_frames_that_rest_on_damage_are_not_given(tmp_path):
    path = encode_video(tmp_path, "h264.mp4")
    sound = list(hemo.open_study(path).footage.read(0, COUNT))
    with av.open(str(path)) as container:
        key = [item for item in container.demux() if item.is_keyframe][1]
        start, size = key.pos + key.size // 3, key.size // 3
    content = bytearray(path.read_bytes())
    content[start : start + size] = np.random.default_rng(0).bytes(size)
    path.write_bytes(content)
    frames = list(hemo.open_study(path).footage.read(0, COUNT))
    assert any(item is None for item in frames)
    assert all(a is None or np.array_equal(a, b) for a, b in zip(frames, sound, strict=True))
    assert all(item is not None for item in frames[-20:])


@pytest.mark.parametrize(
    "content", [b"", b"not a video" * 99, b"ffconcat version 1.0\nfile b.mp4\n"]
)
def test_what_is_not_a_video_is_refused(tmp_path, content):
    encode_video(tmp_path, "h264.mp4").rename(tmp_path / "b.mp4")
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(hemo.HemoError, match=r"a\.mp4 is not a video"):
        hemo.open_study(tmp_path / "a.mp4")


def test_a_folder_is_in_natural_order_and_a_bad_still_keeps_its_place(tmp_path):
    for number, frame in enumerate(create_numbered_frames(12)):
        Image.fromarray(frame).save(tmp_path / f"F{number}.jpg")
    (tmp_path / "F3.jpg").write_bytes((tmp_path / "F3.jpg").read_bytes()[:1500])
    (tmp_path / "._F1.jpg").write_bytes(b"")
    frames = list(hemo.open_study(tmp_path).footage.read(0, 99))
    assert [None if item is None else read_frame_number(item) for item in frames] == [
        0,
        1,
        2,
        None,
        *range(4, 12),
    ]
