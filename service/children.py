"""Child processes, and the line to their parent. A child stops when the line closes, so none outlives the parent."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NamedTuple

from service import logs
from service.settings import Settings


class Assignment(NamedTuple):
    settings: Settings
    # A private folder for what the processes share: the metrics and the encoders' socket.
    folder: Path
    started_at: float
    listener: int
    worker: int = 0


class Child:
    def __init__(self, module: str, assignment: Assignment, environment: dict[str, str]) -> None:
        self.assignment = assignment
        self.line, other_end = Pipe()
        # Children inherit the mask, so Ctrl-C reaches only the parent, which stops them in order.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with other_end:
            try:
                self.process = subprocess.Popen(
                    # -P: a `service` or `model` folder in the working directory must not shadow ours.
                    [sys.executable, "-P", "-m", module],
                    stdin=other_end.fileno(),
                    pass_fds=[assignment.listener],
                    env=environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
                )
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            self.line.send(assignment)

    def stop(self, patience: float) -> int:
        self.line.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        return self.process.wait()


class Parent:
    """The child's end of the line."""

    def __init__(self) -> None:
        logs.configure()
        self.line = Connection(sys.stdin.fileno())
        self.assignment: Assignment = self.line.recv()
        self.listener = socket.socket(fileno=self.assignment.listener)

    def on_close(self, stop: Callable[[], object]) -> None:
        def watch() -> None:
            self.line.poll(None)
            stop()

        threading.Thread(target=watch, daemon=True).start()

    def report(self, failure: str | None = None) -> None:
        with suppress(OSError):  # It has gone, and `on_close` knows.
            self.line.send(failure)
