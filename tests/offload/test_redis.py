import time
import uuid

import pytest

from offload import Output, StorageError, Store, UnknownReference
from offload.backends.directory import conversation_key

redis = pytest.importorskip("redis", reason="the redis extra is not installed")


def redis_store(url, conversation, max_age_seconds=600):
    from offload.backends.redis import RedisBackend

    return Store(RedisBackend(url, conversation, max_age_seconds=max_age_seconds))


def test_each_write_renews_the_expiry(redis_url):
    conversation = uuid.uuid4().hex
    key = f"stubble:{conversation_key(conversation)}"
    with redis.Redis.from_url(redis_url) as client:
        redis_store(redis_url, conversation, 600).put(Output("first"))
        assert 0 < client.ttl(key) <= 600
        redis_store(redis_url, conversation, 6000).put(Output("second"))
        assert 600 < client.ttl(key) <= 6000


def test_a_conversation_expires_as_a_whole(redis_url):
    store = redis_store(redis_url, uuid.uuid4().hex, max_age_seconds=0.001)
    stored = store.put(Output("brief"))
    time.sleep(0.02)
    assert stored.path is None
    assert not store.backend.exists()
    with pytest.raises(UnknownReference):
        store.get(stored.ref)


def test_a_server_that_is_not_there_is_a_storage_error(tmp_path):
    store = redis_store(f"unix://{tmp_path}/absent", "conversation")
    with pytest.raises(StorageError, match="Redis"):
        store.put(Output("text"))
    with pytest.raises(StorageError, match="Redis"):
        store.get("0123456789ab")


def test_a_malformed_url_is_a_storage_error_that_hides_the_password():
    with pytest.raises(StorageError, match="malformed") as raised:
        redis_store("redis://user:hunter2/0", "conversation").put(Output("text"))
    assert "hunter2" not in str(raised.value)


def test_a_url_that_asks_for_text_still_gives_exact_bytes(redis_url):
    store = redis_store(f"{redis_url}?decode_responses=True", uuid.uuid4().hex)
    outputs = [Output("caf\xe9 \ud83d"), Output("second")]
    assert [store.get(store.put(output).ref).text for output in outputs] == [output.text for output in outputs]
