import shutil
from threading import Event

import numpy as np
import pytest
import tifffile
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QAbstractButton

import napari_hemo as hemo
from napari_hemo.capsule.review_store import load_stored_screening
from napari_hemo.cli import main
from napari_hemo.io.video import write_video


@pytest.fixture
def dock(drop, open_dock, finish, video):
    drop(video)
    dock = open_dock("Capsule review")
    dock.run_button.click()
    finish(dock)
    return dock


@pytest.fixture
def press_key(viewer, qtbot):
    def press_key(key):
        window = viewer.window._qt_window
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        qtbot.keyClick(viewer.window._qt_viewer, key)

    return press_key


def wait_for_clip(dock, qtbot):
    frames = dock.result.get_event_frames(dock.review.frame)
    qtbot.waitUntil(lambda: dock.review.shown_frames.issuperset(frames), timeout=20_000)


def test_keys_review_events_and_the_review_reopens(
    viewer, dock, drop, qtbot, press_key, video, tmp_path
):
    peaks = dock.result.events["peak_frame"].tolist()
    assert viewer.dims.current_step[0] == peaks[0]
    for key, frame in (("n", peaks[1]), ("p", peaks[0])):
        press_key(key)
        assert viewer.dims.current_step[0] == frame
    for key in "ar":
        wait_for_clip(dock, qtbot)
        press_key(key)
    _, rejected, unreviewed = dock.result.events["peak_frame"][:3]
    assert viewer.dims.current_step[0] == unreviewed
    frames, masks = viewer.layers
    assert np.array_equal(frames._slice.image.raw, hemo.open_study(video).frame(unreviewed))
    assert masks.data[unreviewed].any()
    assert not masks.data[rejected].any()
    dock.review.annotations.mark(10)
    dock.autosave.wait()
    assert list(video.parent.iterdir()) == [video]
    viewer.layers.clear()
    drop(shutil.copy(video, tmp_path / "moved.mp4"))
    assert dock.result.events["verdict"].tolist()[:3] == ["accepted", "rejected", "unreviewed"]
    assert dock.result.review.landmarks == {"first gastric": 10}


def test_a_second_scan_or_a_scripted_result_keeps_the_verdicts(viewer, dock, finish, video):
    dock.review.go_to(70)
    dock.review.judge("accepted")
    dock.method.value = "paper"
    dock.run()
    finish(dock)
    assert dock.result.review.verdicts == ((70, 70, "accepted", 70),)
    assert set(np.unique(viewer.layers[-1].data[70])) == {0, 1, 2, 3}
    dock.autosave.wait()
    viewer.layers.clear()
    hemo.show(hemo.capsule.scan(video), viewer)
    dock.review.go_to(101)
    dock.review.judge("rejected")
    assert [judgement.verdict for judgement in dock.result.review.verdicts] == [
        "accepted",
        "rejected",
    ]


def test_cancelling_a_second_scan_keeps_the_first(viewer, dock, drop, qtbot, monkeypatch, video):
    first, partial_results, released = dock.result, [], Event()

    def scan_with_stall(study, watch, **options):
        def record_and_stall(partial_result):
            watch(partial_result)
            partial_results.append(partial_result)
            released.wait(30)

        return hemo.capsule.scan(study, watch=record_and_stall, **options)

    monkeypatch.setattr("napari_hemo.plugin.capsule.widget.scan", scan_with_stall)
    monkeypatch.setenv("HEMO_THREADS", "1")
    dock.run()
    qtbot.waitUntil(lambda: bool(partial_results))
    qtbot.wait(50)
    dock.cancel()
    released.set()
    assert not partial_results[0].is_finished
    dock.review.judge("accepted")
    dock.autosave.wait()
    viewer.layers.clear()
    drop(video)
    np.testing.assert_allclose(dock.result.scores, first.scores, rtol=1e-6)


def test_timeline_and_sensitivity_need_no_scan(viewer, dock, qtbot):
    timeline, scores = dock.review.playback.timeline, dock.result.scores
    qtbot.mouseClick(
        timeline, Qt.MouseButton.LeftButton, pos=QPoint(int(70.5 * timeline.width() / 120), 9)
    )
    assert viewer.dims.current_step[0] == 70
    dock.review.sensitivity.setValue(-50)
    qtbot.waitUntil(lambda: dock.result.events.empty)
    dock.review.sensitivity.setValue(0)
    qtbot.waitUntil(lambda: dock.result.threshold == 0)
    assert dock.result.scores is scores


def test_a_dropped_result_is_reviewed_in_its_own_directory(
    drop, open_dock, finish, video, tmp_path
):
    command, directory = ["capsule", "scan", str(video), "--out", str(tmp_path)], tmp_path / "study"
    assert main(command) == main([*command, "--report"]) == 0
    drop(directory)
    dock = open_dock("Capsule review")
    dock.run()
    finish(dock)
    for frame, verdict in ((70, "rejected"), (5, "accepted")):
        dock.review.go_to(frame)
        dock.review.judge(verdict)
    dock.autosave.wait()
    for name in ("events.csv", "report.html"):
        assert "accepted" in (directory / name).read_text(encoding="utf-8")
    assert (directory / "frame_000005.png").exists()
    assert not (directory / "frame_000070.png").exists()
    assert hemo.rerun(directory).is_same
    assert main([*command, "--overwrite"]) == 1


def test_results_appear_while_scanning_and_a_cancelled_scan_says_what_is_left(
    viewer, open_dock, qtbot
):
    hemo.show(hemo.simulate.capsule_study(50_000, side=64), viewer)
    dock = open_dock("Capsule review")
    dock.run()
    qtbot.waitUntil(lambda: dock.result is not None, timeout=30_000)
    assert dock.is_busy
    dock.cancel()
    assert "Not examined (not scanned)" in dock.result.summary
    assert dock.result.frames["bleeding"].isna().iloc[-1]


def test_painted_blood_recalibrates_the_rule(viewer, dock, study):
    dock.method.value = "paper"
    dock.review.go_to(70)
    dock.sources.paint("bleeding sample").data = (study.footage.blood(70) > 0.9).astype(np.uint8)
    dock.add_to_sample()
    options = dock.method_options.values
    assert options["red"] > 3 * options["green"]
    assert options["chroma"] != 0.96


def test_the_capture_rate_applies_without_a_scan(dock):
    scores = dock.result.scores
    for capture_rate in (2.125, None):
        dock.display_options.set_values({"capture_rate": capture_rate})
        assert (
            dock.result.options.capture_rate
            == dock.display_options.values["capture_rate"]
            == capture_rate
        )
    assert dock.result.scores is scores


def test_keys_give_no_verdict_behind_another_tab(dock, open_dock, qtbot, press_key):
    open_dock("Stain outline")
    qtbot.waitUntil(lambda: not dock.is_exposed)
    qtbot.waitUntil(lambda: not dock.review.playback.native.isVisible())
    press_key("a")
    assert not dock.result.review.verdicts


def test_a_key_covers_only_shown_frames_and_can_be_undone(dock, press_key):
    dock.review.playback.clip.hide()
    dock.review.shown_frames.clear()
    dock.review.go_to(25)
    press_key("r")
    assert dock.result.frames.query("verdict == 'rejected'")["frame"].tolist() == [25]
    assert dock.review.frame in set(range(20, 30)) - {25}
    press_key("u")
    assert not dock.result.review.verdicts
    assert dock.review.frame == 25


def test_keys_defer_to_the_active_layer(viewer, dock, press_key):
    frame, labels = dock.review.frame, viewer.add_labels(np.zeros((160, 160), np.uint8))
    dock.review.step(1)
    press_key("p")
    assert labels.mode == "paint"
    assert dock.review.frame != frame
    shapes = viewer.add_shapes()
    press_key("r")
    assert shapes.mode == "add_rectangle"
    assert not dock.result.review.verdicts


def test_typed_and_painted_work_is_saved_with_its_own_frame(viewer, dock, qtbot, video):
    annotations = dock.review.annotations
    dock.review.go_to(70)
    expected_mask = dock.result.mask(70)
    assert not expected_mask[10, 80]
    layer = annotations.correct_mask()
    layer.brush_size, expected_mask[10, 80] = 1, 1
    layer.paint((10, 80), 1)
    qtbot.keyClicks(annotations.comment.native, "a rare spot")
    annotations.finding.value, annotations.conclusion.value = "clot", "One clot."
    viewer.dims.set_current_step(0, 101)
    assert (annotations.comment.value, annotations.finding.native.currentText()) == ("", "")
    qtbot.waitUntil(lambda: layer not in viewer.layers)
    assert np.array_equal(viewer.layers[-1].data[70], expected_mask)
    dock.autosave.wait()
    stored = load_stored_screening(hemo.open_study(video))
    assert stored.get_finding(70) == ("clot", "a rare spot")
    assert (stored.conclusion, stored.review.verdicts) == ("One clot.", ())
    assert list(stored.review.masks) == [70]
    assert np.array_equal(stored.mask(70), expected_mask)


def test_playback_and_hover_preview(viewer, dock, qtbot):
    playback = dock.review.playback
    dock.review.go_to(112)
    playback.speed.value = 60
    playback.play_button.native.click()
    qtbot.waitUntil(lambda: not playback.is_playing, timeout=20_000)
    assert viewer.dims.current_step[0] == 119
    playback.timeline.frame_hovered.emit(70, QPoint(400, 400))
    qtbot.waitUntil(lambda: playback.preview.caption == "Frame 70")
    assert not playback.preview.image.isNull()
    assert viewer.dims.current_step[0] == 119


def test_both_docks_fit_a_small_screen_and_close_together(viewer, dock, qtbot):
    dock.review.annotations.section.set_open(True)
    qtbot.wait(100)
    assert viewer.window._qt_window.size().toTuple() == (1366, 768)
    assert dock.content_area.verticalScrollBar().maximum() == 0
    assert "Capsule timeline" in viewer.window.dock_widgets
    viewer.window.remove_dock_widget(dock.native.parent())
    qtbot.wait(20)
    assert not viewer.window.dock_widgets


def test_the_mask_layer_saves_in_the_background(viewer, dock, qtbot, monkeypatch, tmp_path):
    released, path = Event(), tmp_path / "masks.tif"
    monkeypatch.setattr("napari_hemo.plugin.writers.ignore_progress", lambda *_: released.wait(30))
    viewer.layers[-1].save(str(path), plugin="napari-hemo")
    assert not path.exists()
    released.set()
    qtbot.waitUntil(path.exists, timeout=30_000)
    assert np.array_equal(tifffile.imread(path)[70], dock.result.mask(70))
    labels = viewer.add_labels(np.eye(5, dtype=np.uint8))
    labels.save(str(tmp_path / "labels.tif"), plugin="napari-hemo")
    assert np.array_equal(tifffile.imread(tmp_path / "labels.tif"), labels.data)


def test_a_second_camera_joins_the_study_and_its_review_reopens(
    viewer, dock, drop, finish, video, tmp_path
):
    frames = hemo.simulate.capsule_study(120, side=160, bleeds=[range(50, 51)], seed=1)
    rear = write_video(tmp_path / "rear.mp4", frames.footage.read(0, 120))
    drop(rear)
    dock.second_camera.value = dock.second_camera.get_choice("study")
    dock.run()
    finish(dock)
    assert dock.result.frames["flagged"][[50, 70]].all()
    dock.review.go_to(50)
    dock.review.judge("accepted")
    dock.autosave.wait()
    viewer.layers.clear()
    drop(rear)
    drop(video)
    dock.second_camera.value = dock.second_camera.get_choice("rear")
    assert dock.result.frames["verdict"][50] == "accepted"


@pytest.mark.parametrize("name", ["finding", "landmark"])
def test_enter_after_free_text_enables_the_verdict_keys(viewer, dock, qtbot, name):
    dock.review.annotations.section.findChild(QAbstractButton).click()
    window, choice = viewer.window._qt_window, getattr(dock.review.annotations, name).native
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    choice.clearEditText()
    choice.setFocus()
    qtbot.keyClicks(choice, "red area")
    qtbot.keyClick(choice, Qt.Key.Key_Return)
    qtbot.keyClick(window.focusWidget() or window, "a")
    assert choice.currentText() != "red areaa"
    assert [judgement.verdict for judgement in dock.result.review.verdicts] == ["accepted"]


def test_a_mask_correction_is_not_lost_by_starting_another(dock):
    annotations = dock.review.annotations
    dock.review.go_to(70)
    annotations.correct_mask().paint((10, 80), 1)
    annotations.correct_mask().paint((150, 80), 1)
    dock.review.judge("rejected")
    dock.review.go_to(70)
    with pytest.raises(hemo.HemoError, match="is rejected"):
        annotations.correct_mask()
    dock.review.judge("accepted")
    assert dock.result.mask(70)[[10, 150], 80].all()


def test_the_frame_label_names_a_view_that_was_not_examined(viewer, dock, study, video, tmp_path):
    rear = write_video(tmp_path / "rear.mp4", study.footage.read(0, 50))
    hemo.show(hemo.capsule.scan([video, rear]), viewer)
    for frame, is_missing in ((49, False), (50, True)):
        dock.review.go_to(frame)
        assert ("view 2 NOT EXAMINED" in dock.review.playback.frame_label.text()) == is_missing
