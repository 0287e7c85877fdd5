"""The examples for frameworks that have no integration, and leave `read_output` for stubble to answer."""

import sys
from importlib.metadata import distributions

import pytest

from tests.cli.command import EXAMPLES
from tests.fakes import FakeGemini, serve
from tests.proxy.real_clients import Machine
from tests.proxy.recipes import MASKING, Reader, proxy_for

OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
}

masked_or_offloaded = pytest.mark.parametrize("masked", [True, False], ids=["masked", "offloaded"])


def needs(package):
    is_installed = any(distributions(name=package))
    return pytest.mark.skipif(not is_installed, reason=f"{package} is not installed. `make test-hosts` installs it.")


def run(machine, example, **variables):
    return machine.run(sys.executable, EXAMPLES / example, **OFFLINE, **variables).stdout


@masked_or_offloaded
@pytest.mark.parametrize(
    "example",
    [
        pytest.param("strands_agent.py", marks=needs("strands-agents")),
        pytest.param("langgraph_graph.py", marks=needs("langgraph")),
    ],
)
def test_a_result_is_read_back_through_the_middleware(example, masked, anthropic_api, tmp_path):
    machine = Machine(tmp_path)
    anthropic_api.script = reader = Reader()
    settings = {"STUBBLE_DIRECTORY": str(machine.store)} | (MASKING if masked else {})

    printed = run(machine, example, ANTHROPIC_BASE_URL=anthropic_api.base_url, **settings)

    reader.check(anthropic_api, printed, masked=masked)


@masked_or_offloaded
@needs("google-adk")
def test_google_adk_reads_a_result_back_through_the_proxy(masked, tmp_path):
    machine, reader = Machine(tmp_path), Reader()

    with serve(FakeGemini(reader)) as api, proxy_for(api, machine, **(MASKING if masked else {})) as origin:
        printed = run(machine, "google_adk_agent.py", PROXY_URL=origin)

    reader.check(api, printed, masked=masked)
