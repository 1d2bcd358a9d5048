"""Progress reporting through a plain callback, independent of any user interface."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the current step and its completed fraction. An exception cancels the work."""


class Cancelled(BaseException):
    """Raised by a progress callback to stop the work.

    Like KeyboardInterrupt, it is not an Exception, so no plugin's handler swallows it.
    """


def ignore_progress(step: str, done: float) -> None:
    """Discard a progress report. This is the default `Progress` callback."""
