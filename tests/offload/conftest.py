import pytest

from offload import Directory
from tests.redis_server import redis_url

__all__ = ["redis_url"]


@pytest.fixture
def directory(tmp_path):
    return Directory(tmp_path / "store")
