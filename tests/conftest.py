import os
from collections.abc import Iterator
from pathlib import Path

import pytest

import stubble
from tests.fakes import Clock, FakeAnthropic, FakeBedrock, FakeChat, FakeResponses, serve

# LiteLLM fetches these tables when it is imported, so they are set before any test module is.
_LITELLM_TABLES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
os.environ |= {f"LITELLM_LOCAL_{table}": "True" for table in _LITELLM_TABLES}
# In any other mode, LiteLLM loads the nearest `.env` file, with whatever real keys it holds.
os.environ |= {"LITELLM_MODE": "PRODUCTION", "LANGSMITH_TRACING": "false"}


@pytest.fixture(autouse=True, scope="session")
def _nothing_of_the_user(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """The settings file and the installs of whoever runs the tests stay out of them."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("user")))
        yield


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment() -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith("STUBBLE_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def config(tmp_path: Path) -> "stubble.Config":
    return stubble.Config(directory=tmp_path / "store")


@pytest.fixture
def clock() -> Clock:
    """The time that the served fakes go by. It moves only when a test advances it."""
    return Clock()


@pytest.fixture
def anthropic_api(clock: Clock) -> Iterator[FakeAnthropic]:
    with serve(FakeAnthropic(clock=clock)) as fake:
        yield fake


@pytest.fixture
def chat_api(clock: Clock) -> Iterator[FakeChat]:
    with serve(FakeChat(clock=clock)) as fake:
        yield fake


@pytest.fixture
def responses_api(clock: Clock) -> Iterator[FakeResponses]:
    with serve(FakeResponses(clock=clock)) as fake:
        yield fake


@pytest.fixture
def bedrock_api(clock: Clock) -> Iterator[FakeBedrock]:
    with serve(FakeBedrock(clock=clock)) as fake:
        yield fake
