"""Running tasks across this machine's cores."""

import os
import signal
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event, Thread
from typing import Any

from napari_hemo.core.progress import Progress, ignore_progress
from napari_hemo.core.stream import get_core_count, limit_threads, limit_threads_temporarily
from napari_hemo.runs.batch import Task
from napari_hemo.runs.summary import Outcome

OutcomeCallback = Callable[[Outcome], None]

_POLL_INTERVAL_S = 0.01


def run_locally(
    tasks: Sequence[Task],
    on_outcome: OutcomeCallback,
    jobs: int | None = None,
    progress: Progress = ignore_progress,
) -> None:
    """Run `tasks` on `jobs` processes. This process is one of them, so work starts at once."""
    workers = min(len(tasks), jobs or get_core_count())
    queue, finished = deque(tasks), Event()
    if workers == 1:
        for pending_task in tasks:
            on_outcome(pending_task(progress))
        return
    threads = max(1, get_core_count() // workers)
    with limit_threads_temporarily(threads):
        worker_threads = [
            _WorkerThread(queue, on_outcome, finished, threads) for _ in range(workers - 1)
        ]
        try:
            while (task := _pop_task(queue)) is not None:
                on_outcome(task(ignore_progress))
            finished.set()
            for worker_thread in worker_threads:
                worker_thread.join()
        finally:
            queue.clear()
            finished.set()
            for worker_thread in worker_threads:
                worker_thread.stop()


def _pop_task(queue: deque[Task]) -> Task | None:
    try:
        return queue.popleft()
    except IndexError:
        return None


class _WorkerThread(Thread):
    """Sends tasks to one child process. If that dies, its task fails and it is restarted."""

    def __init__(
        self, queue: deque[Task], on_outcome: OutcomeCallback, finished: Event, threads: int
    ) -> None:
        super().__init__(daemon=True)
        self._queue, self._on_outcome, self._finished, self._threads = (
            queue,
            on_outcome,
            finished,
            threads,
        )
        self._process: Any = None
        self.start()

    def run(self) -> None:
        import multiprocessing

        context = multiprocessing.get_context("spawn")
        while self._queue:
            parent_end, child_end = context.Pipe()
            self._process = context.Process(
                target=_serve, args=(child_end, self._threads), daemon=True
            )
            self._process.start()
            child_end.close()
            task = None
            try:
                parent_end.send(self._queue[0].job)
                while not parent_end.poll(_POLL_INTERVAL_S):
                    if self._finished.is_set():
                        return
                parent_end.recv()
                while (task := _pop_task(self._queue)) is not None:
                    parent_end.send(task)
                    self._on_outcome(parent_end.recv())
            except (EOFError, OSError, IndexError):
                if task is None:
                    return
                cause = (
                    "its worker was killed, possibly for lack of memory; run it again with --jobs 1"
                )
                self._on_outcome(task.create_failure(f"{task.source} was not analysed: {cause}."))

    def stop(self) -> None:
        if self._process is not None and self._process.pid is not None:
            self._process.kill()
            self._process.join()


def _serve(pipe: Any, threads: int) -> None:
    import multiprocessing

    def exit_with_parent() -> None:
        parent: Any = multiprocessing.parent_process()
        parent.join()
        os._exit(1)

    Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    limit_threads(threads)
    with suppress(EOFError, OSError):
        pipe.recv()  # Unpickling the job imports it, before this process takes on any task.
        pipe.send(None)
        while True:
            pipe.send(pipe.recv()())
