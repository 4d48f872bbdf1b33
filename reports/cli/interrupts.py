"""Making sure that Ctrl-C ends a command, even inside a long call into compiled code."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

INTERRUPTED = 130  # the exit status after Ctrl-C
SECONDS_TO_TIDY_UP = 5.0


@contextmanager
def ended_by_ctrl_c() -> Iterator[None]:
    """End the process and its children soon after Ctrl-C, if they have not ended by themselves.

    Python raises KeyboardInterrupt only once compiled code has returned. But it writes the signal's number to
    a socket at once, and another thread can watch that. Results are stored whole or not at all, so no
    finished work is lost.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    before = signal.set_wakeup_fd(wakeup.fileno())
    threading.Thread(target=_watch, args=(signals,), daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        wakeup.close()


def _watch(signals: socket.socket) -> None:
    with signals:
        while (number := signals.recv(1)) != bytes([signal.SIGINT]):
            if not number:  # the command has ended
                return
    time.sleep(SECONDS_TO_TIDY_UP)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    if os.isatty(2):
        os.write(2, b"\x1b[?25h\n")  # a progress bar hides the cursor
    os._exit(INTERRUPTED)
