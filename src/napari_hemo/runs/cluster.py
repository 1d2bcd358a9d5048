"""Running tasks on a Dask cluster whose workers match this installation."""

import secrets
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import napari_hemo
from napari_hemo.core.errors import HemoError, wrap_os_error
from napari_hemo.core.stream import limit_threads
from napari_hemo.results.provenance import get_plugin_versions
from napari_hemo.runs.batch import Task
from napari_hemo.runs.summary import Outcome

_CONNECTION_TIMEOUT_S = 20
_WORKER_POLL_INTERVAL_S = 1


@dataclass(frozen=True)
class _Requirements:
    """What a worker must share with the client: package versions, and a file that it wrote."""

    versions: dict[str, str]
    probe: Path


def run_on_cluster(
    tasks: Sequence[Task],
    report_outcome: Callable[[Outcome], None],
    address: str,
    report_status: Callable[[str], None],
) -> None:
    """Run one Dask task for each input.

    Raises
    ------
    HemoError
        If a worker has other versions, or does not see the output directory.
    """
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise HemoError('A cluster needs Dask; pip install "napari-hemo[cluster]".') from error
    try:
        client = Client(address, timeout=_CONNECTION_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HemoError(f"No Dask scheduler answers at {address}; check the address.") from error
    with (
        client,
        _create_probe(tasks[0].directory.parent) as probe,
        _watch_workers(client, lambda: report_status(f"Waiting for Dask workers at {address}.")),
    ):
        requirements = _Requirements(_get_versions(), probe)
        for worker, problem in client.run(_find_problem, requirements, on_error="return").items():
            if isinstance(problem, Exception):
                problem = f"does not have this version of napari-hemo ({problem!r})"
            if problem:
                raise HemoError(f"The Dask worker {worker} {problem}.")
        futures = {client.submit(_run_task, task, requirements, pure=False): task for task in tasks}
        for future in as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except (Exception, CancelledError) as error:
                task = futures[future]
                message = f"{task.source} was lost on the cluster ({error!r}); run again."
                outcome = task.create_failure(message)
            report_outcome(outcome)


@contextmanager
def _create_probe(directory: Path) -> Iterator[Path]:
    probe = directory / f".probe-{secrets.token_hex(8)}"
    with wrap_os_error(directory):
        directory.mkdir(parents=True, exist_ok=True)
        probe.touch()
    try:
        yield probe
    finally:
        probe.unlink(missing_ok=True)


@contextmanager
def _watch_workers(client: Any, report_waiting: Callable[[], None]) -> Iterator[None]:
    """Call `report_waiting` each time that the cluster is left with no workers."""
    is_finished = Event()

    def poll_workers() -> None:
        had_workers = True
        with suppress(OSError, RuntimeError):
            while not is_finished.is_set():
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    report_waiting()
                had_workers = has_workers
                is_finished.wait(_WORKER_POLL_INTERVAL_S)

    thread = Thread(target=poll_workers, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_finished.set()
        thread.join(_CONNECTION_TIMEOUT_S)


def _get_versions() -> dict[str, str]:
    return {"napari-hemo": napari_hemo.__version__} | get_plugin_versions()


def _find_problem(requirements: _Requirements) -> str | None:
    versions = _get_versions()
    for package, expected in requirements.versions.items():
        if (actual := versions.get(package)) != expected:
            return f"has {package} version {actual or 'none'}, not {expected}; install the same"
    if not requirements.probe.exists():
        return f"does not share the output directory {requirements.probe.parent}; mount it there"
    return None


def _run_task(task: Task, requirements: _Requirements) -> Outcome:
    # A worker may have joined after the others were checked.
    if problem := _find_problem(requirements):
        return task.create_failure(f"{task.source} was not analysed: its Dask worker {problem}.")
    # Dask gives each task one of the worker's threads.
    limit_threads(1)
    return task()
