"""For the examples that answer `read_output` with an empty string: a scripted model, and a real proxy."""

import subprocess
from contextlib import contextmanager

from offload import tool_definition
from tests.cli.command import STUBBLE
from tests.fakes import Call, Reply
from tests.loop import refs_in

# Each example's log has about 25,000 tokens. With these settings it is sent whole, and masked a few calls later.
MASKING = {"STUBBLE_OFFLOAD_OVER": "50k", "STUBBLE_BUDGET": "150k"}
BY_REF, BY_SEARCH = "suite0/test_1234 PASSED", "suite0/test_2345 PASSED"


class Reader:
    """Runs suites until the first log has left the prompt, reads it by reference and by search, and runs more."""

    def __init__(self, suites_after=2):
        self.suites_after = suites_after
        self.first_answer = None  # Its place among the results.

    def __call__(self, request):
        results = request.results
        if self.first_answer is None and results and refs_in(results[0]):
            assert not any(line in result for line in (BY_REF, BY_SEARCH) for result in results)
            self.first_answer = len(results)
            call = Call("read_output", {"ref": refs_in(results[0])[0], "lines": "1234"})
        elif self.first_answer == len(results) - 1:
            call = Call("read_output", {"search": "suite0/test_2345"})
        elif self.first_answer is None or len(results) < self.first_answer + 2 + self.suites_after:
            assert len(results) < 40, "The first log never left the prompt."
            call = Call("run_tests", {"suite": f"suite{len(results)}"})
        else:
            return Reply("All is read.")
        return Reply(thinking=f"Step {len(results)}.", calls=[call])

    def check(self, api, printed, *, masked):
        assert not api.rejections
        assert "All is read." in printed
        assert ("masked, ref=" in api.requests[-1].results[0]) == masked
        for place, line in enumerate((BY_REF, BY_SEARCH), self.first_answer):
            first, *later = [request.results[place] for request in api.requests if len(request.results) > place]
            assert line in first
            assert set(later) == {first}
        assert tool_definition()["input_schema"]["properties"] in _values(api.requests[0].body["tools"])


@contextmanager
def proxy_for(api, machine, **settings):
    """Gives the origin of a `stubble proxy` process. A warning fails the test, since the proxy goes on after one."""
    upstream = api.base_url.removesuffix(api.base_path)
    command = [STUBBLE, "proxy", "--port", "0", "--upstream", upstream, "--directory", machine.store]
    options = {"cwd": machine.project, "env": machine.environment | settings, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process.stderr.readline().split()[-1]
        finally:
            process.terminate()
            _, log = process.communicate(timeout=30)
    assert "warning" not in log.lower(), log


def _values(value):
    yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
