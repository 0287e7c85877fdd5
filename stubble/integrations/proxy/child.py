"""Running a client in the foreground, so that the terminal and signals work as they would without stubble."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT")
_PASSED_ON = (*_FROM_THE_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# A shell reports a process that a signal ended as this plus the signal's number.
_KILLED = 128


@contextmanager
def started(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """While this lasts, signals go to the child and do not end this process. The child does not outlive it."""

    def pass_on(number: int, frame: object) -> None:
        # The terminal sends Ctrl-C to the child as well, and many clients quit when they get it twice.
        if signal.Signals(number).name not in _FROM_THE_KEYBOARD or not _is_in_the_foreground():
            child.send_signal(number)

    # Descriptors that the caller opened for the client, as `<(command)` does, have to reach it.
    with subprocess.Popen(command, env=environment, close_fds=False) as child, ExitStack() as undo:
        undo.callback(child.terminate)
        for number in (each for each in signal.Signals if each.name in _PASSED_ON):
            undo.callback(signal.signal, number, signal.signal(number, pass_on))
        undo.enter_context(_guarded(child))
        yield child


@contextmanager
def _guarded(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """If this process is killed meanwhile, another ends the child. It has its own session, out of reach of Ctrl-C."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("guard.py")), str(child.pid)]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


def wait(child: subprocess.Popen[bytes]) -> int:
    """Returns the exit code that a shell would report."""
    if sys.platform == "win32":
        return child.wait()
    with suppress(ChildProcessError):  # `send_signal` may have collected the exit code first.
        while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
            # A full-screen client reads Ctrl-Z itself and may stop only itself. The shell waits for us to stop too.
            os.kill(os.getpid(), signal.SIGTSTP)
            os.kill(child.pid, signal.SIGCONT)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode < 0:  # A signal ended it, and this is that signal's number, negated.
        return _KILLED + abs(child.returncode)
    return child.returncode


def _is_in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open(os.ctermid(), "rb") as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
