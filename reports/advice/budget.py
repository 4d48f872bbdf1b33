"""A budget is the wall time that advice may take."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

DEFAULT_BUDGET = 100.0


class OutOfTime(BaseException):
    """This is not an Exception, so that a user's model cannot swallow it."""


class Budget:
    """Work is planned to end a little early, and `reserve` seconds earlier still for what follows it."""

    def __init__(self, seconds: float, reserve: float = 0.0) -> None:
        self.seconds, self.begin = seconds, time.perf_counter()
        self.usable = 0.95 * max(seconds - reserve, 0.0)
        self.end = self.begin + self.usable
        self.held_back = 0.0  # seconds that deadlines leave for a later stage

    @property
    def spent(self) -> float:
        return time.perf_counter() - self.begin

    @property
    def left(self) -> float:
        return self.end - time.perf_counter()

    def deadline(self, share: float) -> float:
        """Return the moment when `share` of the time that is left will have gone."""
        return time.perf_counter() + share * (self.left - self.held_back)

    def check(self, needed: float = 0.0) -> None:
        if self.left < needed:
            raise OutOfTime

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Interrupt whatever is running once time is up, where the platform can.

        That may leave a framework half imported, so it is for a process that is about to end.
        """
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            yield
            return

        def interrupt(*_: object) -> None:
            raise OutOfTime

        before = signal.signal(signal.SIGALRM, interrupt)
        # It repeats, because an exception raised inside a finaliser is discarded.
        signal.setitimer(signal.ITIMER_REAL, min(max(self.left + 0.02 * self.usable, 1e-3), 1e8), 0.5)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
