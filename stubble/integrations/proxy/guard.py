"""A program that ends a client once stubble is gone. It is given the client's process id, and a pipe from stubble.

The system closes that pipe however stubble ends, even by `kill -9`, which stubble itself cannot answer.
"""

import sys
from contextlib import suppress

_SECONDS_TO_QUIT = 3


def _end(process_id: int) -> None:
    import psutil  # Most runs never get here.

    with suppress(psutil.NoSuchProcess):
        client = psutil.Process(process_id)
        # The command may be only a launcher, which passes no signal on to the real client.
        processes = [client, *client.children(recursive=True)]
        # A client that is asked first can save its history, and put the screen back as it was.
        for stop in (psutil.Process.terminate, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.Error):
                    stop(process)
            _, processes = psutil.wait_procs(processes, timeout=_SECONDS_TO_QUIT)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _end(int(sys.argv[1]))
