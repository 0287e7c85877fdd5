"""The TypeScript example, on the real Vercel AI SDK, through a real `stubble proxy`."""

import shutil

import pytest

from tests.cli.command import EXAMPLES
from tests.proxy.real_clients import BIN, Machine
from tests.proxy.recipes import MASKING, Reader, proxy_for
from tests.redis_server import redis_url  # noqa: F401

EXAMPLE = "vercel_ai_sdk.ts"

pytestmark = pytest.mark.skipif(
    not (BIN.parent / "ai").exists(), reason="the Vercel AI SDK is not installed; run .ci/clients ai-sdk"
)


@pytest.fixture
def machine(tmp_path):
    """Node looks for packages beside the program, so the example is copied into a project that has them."""
    machine = Machine(tmp_path)
    shutil.copy(EXAMPLES / EXAMPLE, machine.project)
    (machine.project / "node_modules").symlink_to(BIN.parent)
    (machine.project / "package.json").write_text('{"type": "module"}')
    return machine


@pytest.mark.parametrize("store", ["folder", "redis"])
def test_the_model_reads_a_stub_back_by_reference_and_by_search(store, machine, anthropic_api, request):
    anthropic_api.script = reader = Reader()
    redis = {"STUBBLE_REDIS_URL": request.getfixturevalue("redis_url")} if store == "redis" else {}

    with proxy_for(anthropic_api, machine, **MASKING, **redis) as origin:
        done = machine.run("tsx", EXAMPLE, PROXY_URL=origin)

    reader.check(anthropic_api, done.stdout, masked=True)
    assert any(path.is_file() for path in machine.store.rglob("*")) == (store == "folder")


def test_the_types_check(machine):
    machine.run("tsc", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", EXAMPLE)
