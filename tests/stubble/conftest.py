import pytest

from tests.loop import FORMATS
from tests.redis_server import redis_url  # noqa: F401


@pytest.fixture(params=FORMATS)
def format(request):
    return request.param


@pytest.fixture
def small(config):
    """A budget that a few dozen results fill."""
    return config.replace(budget=30_000)
