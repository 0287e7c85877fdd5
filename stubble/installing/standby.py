"""The process that takes the proxy's place when it dies."""

import subprocess
import threading

from stubble.installing.port import Hold

# The read ends when the proxy's end of the pipe closes, as it does however the proxy dies.
_WAIT_THEN_RUN = ["/bin/sh", "-c", 'read -r line; exec "$@"', "stubble-standby"]


class Standby:
    """A waiting shell that holds the port too. So the port is never free, and requests wait for the next proxy.

    If the shell is the one that dies, another is started.
    """

    def __init__(self, client: str, hold: Hold) -> None:
        self._command, self._hold = [*_WAIT_THEN_RUN, *hold.command(client)], hold
        self._lock, self._is_wanted = threading.Lock(), True
        self._shell = self._start()
        threading.Thread(target=self._keep, daemon=True).start()

    def take_over(self) -> None:
        with self._lock:
            self._is_wanted = False
            if self._shell.stdin:
                self._shell.stdin.close()

    def dismiss(self) -> None:
        """Does nothing once it has taken over."""
        with self._lock:
            if self._is_wanted:
                self._is_wanted = False
                self._shell.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, pass_fds=self._hold, env={})

    def _keep(self) -> None:
        while True:
            self._shell.wait()
            with self._lock:
                if not self._is_wanted:
                    return
                self._shell = self._start()
