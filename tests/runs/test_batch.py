import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_hemo as hemo
from napari_hemo.cli import main
from napari_hemo.runs.batch import Task
from napari_hemo.runs.workers import run_locally

COUNT = 40


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cubes")
    for seed in range(COUNT):
        cube = hemo.simulate.blood_scene((60, 90), seed=seed).cube
        hemo.write_cube(directory / f"day {seed % 2}" / f"scène {seed // 2}.hdr", cube)
    return directory


@pytest.fixture(scope="module")
def expected(cubes, tmp_path_factory):
    out = tmp_path_factory.mktemp("expected")
    assert run("blood", "detect", cubes, "--out", out, "--jobs", 1) == 0
    return out


def list_finished(out):
    return sorted(item.parent for item in out.glob("[!.]*/run.json"))


def assert_same(out, expected):
    assert sorted(item.name for item in out.iterdir()) == sorted(
        item.name for item in expected.iterdir()
    )
    for directory in list_finished(out):
        assert np.array_equal(
            hemo.load(directory).score, hemo.load(expected / directory.name).score
        )
    actual_table, expected_table = (
        pd.read_csv(item / "summary.csv")[["folder", "mask_px"]] for item in (out, expected)
    )
    assert actual_table.equals(expected_table)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@pytest.mark.slow
def test_directories_and_patterns_yield_each_input_once(cubes, expected, tmp_path):
    assert len(list_finished(expected)) == COUNT
    assert (expected / "day 1_scène 3").is_dir()
    assert (
        run(
            "blood", "detect", cubes / "*/scène 1.*", cubes / "day 0/scène 1.hdr", "--out", tmp_path
        )
        == 0
    )
    assert pd.read_csv(tmp_path / "summary.csv")["folder"].tolist() == [
        "day 0_scène 1",
        "day 1_scène 1",
    ]


@pytest.mark.slow
def test_a_killed_run_is_finished_by_the_next(cubes, expected, tmp_path):
    command = [sys.executable, "-m", "napari_hemo.cli", "blood", "detect", cubes, "--out", tmp_path]
    for count in (2, 9):
        with subprocess.Popen([*command, "--jobs", "2"], stdout=subprocess.PIPE) as process:
            wait_until(
                lambda count=count: (
                    len(list_finished(tmp_path)) >= count and any(tmp_path.glob(".*"))
                )
            )
            process.kill()
            process.stdout.read()  # This ends only when the other worker has died too.
    before = {item: (item / "score.tif").stat().st_mtime_ns for item in list_finished(tmp_path)}
    assert 9 <= len(before) < COUNT
    assert all(hemo.load(item).summary for item in before)
    assert subprocess.run([*command, "--jobs", "2"], capture_output=True).returncode == 0
    assert all((item / "score.tif").stat().st_mtime_ns == then for item, then in before.items())
    assert_same(tmp_path, expected)


def test_changed_inputs_and_options_are_detected(scene_file, tmp_path, capsys):
    command = "blood", "detect", scene_file, "--out", tmp_path / "out"
    data = scene_file.with_suffix(".img")
    assert run(*command) == 0
    os.utime(data)
    assert run(*command) == 0
    assert "Already done" in capsys.readouterr().out
    assert run(*command, "--bands", "450-900 nm") == 1
    assert "other options" in capsys.readouterr().err
    data.write_bytes(b"\0\0\0\0" + data.read_bytes()[4:])
    assert run(*command) == 1
    assert "since changed" in capsys.readouterr().err
    assert run(*command, "--overwrite") == 0


def test_a_users_own_summary_is_not_replaced(scene_file, tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    assert run("blood", "detect", scene_file, "--out", tmp_path, "--overwrite") == 1
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_a_worker_that_dies_fails_only_its_own_input(tmp_path):
    from dying_job import job

    outcomes = []
    tasks = [Task(job, Path(__file__), tmp_path / str(n), "", False) for n in range(4)]
    run_locally(tasks, outcomes.append, jobs=2)
    assert len(outcomes) == 4
    assert any("worker was killed" in item.message for item in outcomes)
    assert any("in the parent" in item.message for item in outcomes)


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_results(cubes, expected, tmp_path):
    pytest.importorskip("distributed")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, out = f"tcp://127.0.0.1:{port}", tmp_path / "out"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

    def start(*arguments):
        command = [sys.executable, "-m", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    processes = [start("dask", "scheduler", "--port", port, *local)]
    processes += [
        start("dask", "worker", address, "--nthreads", 1, "--no-nanny", *local) for _ in "ab"
    ]
    try:
        from distributed import Client

        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
        processes.append(
            start(
                "napari_hemo.cli", "blood", "detect", cubes, "--out", "out", "--scheduler", address
            )
        )
        wait_until(lambda: len(list_finished(out)) >= 6)
        processes[1].kill()
        assert len(list_finished(out)) < COUNT
        assert processes[-1].wait(120) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert_same(out, expected)
    assert json.loads((list_finished(out)[0] / "run.json").read_text())["inputs"]["cube"]["files"][
        0
    ]["sha256"]
