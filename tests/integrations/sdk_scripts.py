"""Tool output and scripted models for the tests of both SDKs."""

import re
from collections.abc import Callable

from tests.fakes import Call, Reply, Request

# No preview of the log shows this line.
HIDDEN = "test_1234 PASSED"


class Reports(list):
    def __call__(self, conversation_id, report):
        self.append((conversation_id, report))

    @property
    def ids(self):
        return [conversation_id for conversation_id, _ in self]

    @property
    def last(self):
        return self[-1][1]

    @property
    def edits(self):
        return {edit.kind for _, report in self for edit in report.edits}


def log(owner="", lines=5000):
    return "\n".join(f"{owner}test_{number} PASSED" for number in range(1, lines + 1))


def ref_in(text):
    return re.search(r"ref=([0-9a-z]+)", text)[1]


def read_call(preview):
    return Call("read_output", {"ref": ref_in(preview), "lines": "1234"})


def reads_back(request: Request) -> Reply:
    """Runs the tests, reads one line of their log by reference, and quotes the answer."""
    match request.results:
        case []:
            return Reply(thinking="Run them.", calls=[Call("run_tests")])
        case [preview]:
            assert HIDDEN not in preview
            return Reply(thinking="Look closer.", calls=[read_call(preview)])
    return Reply(request.results[-1])


def keeps_testing(calls: int) -> Callable[[Request], Reply]:
    """Asks for results that are each too small to offload."""
    remaining = iter(range(calls))

    def script(request):
        number = next(remaining, None)
        call = Call("run_tests", {"owner": f"{number}/", "lines": 250})
        return Reply("Done.") if number is None else Reply(thinking=f"Run {number}.", calls=[call])

    return script
