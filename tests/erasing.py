"""A store of each kind that one test has to itself, and a search of every byte in it."""

import tempfile

import pytest


@pytest.fixture(params=["directory", "redis"])
def store(request, config, tmp_path, monkeypatch):
    """Gives its settings. The command line finds the same store."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    if request.param == "directory":
        return config
    url = request.getfixturevalue("redis_url").removesuffix("/0") + "/9"
    with pytest.importorskip("redis").Redis.from_url(url) as client:
        client.flushdb()
    monkeypatch.setenv("STUBBLE_REDIS_URL", url)
    return config.replace(redis_url=url)


def holding(config, *texts):
    """The files and Redis keys that have any of the texts in their name or their bytes. Temporary files count."""
    places = {str(path): path.read_bytes() if path.is_file() else b"" for path in config.directory.parent.rglob("*")}
    if config.redis_url:
        import redis

        with redis.Redis.from_url(config.redis_url) as client:
            for key in client.scan_iter():
                value = client.hgetall(key) if client.type(key) == b"hash" else client.get(key)
                places[key.decode()] = repr(value).encode()
    return [name for name, data in places.items() if any(text in name or text.encode() in data for text in texts)]
