"""Two proxies on one Redis go through a bad day, with fifty conversations that have edits and bound thinking.

No conversation's own history fits the fake's window, so a proxy that loses its decisions gets a rejection.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx2
import pytest

from tests.cli.command import STUBBLE
from tests.fakes import Call, FakeAnthropic, Rejected, Reply, Request
from tests.loop import lines_of
from tests.proxy.test_operations import is_refused_soon, metrics_of
from tests.proxy.wire import BASH, messages_request, upstream
from tests.redis_server import free_port

redis = pytest.importorskip("redis", reason="the redis extra is not installed")
pytestmark = [
    pytest.mark.skipif(not shutil.which("redis-server"), reason="redis-server is not installed"),
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process's files"),
]

CONVERSATIONS = 50
BUDGET, WINDOW = 17_000, 32_000
# The tokens of a result that is passed over, of one that is masked in time, and of one that is offloaded.
SHORT, MEDIUM, LONG = 10, 4500, 12_000
SETTINGS = {"STUBBLE_BUDGET": str(BUDGET), "STUBBLE_OFFLOAD_OVER": "8000", "STUBBLE_KEEP": "1"}
READ_OUTPUT = {"name": "read_output", "input_schema": {"type": "object"}}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def set_disk(process, *, is_full):
    """To this process alone, a full disk: it can read its files, and write to none."""
    import resource

    room = 0 if is_full else resource.RLIM_INFINITY
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))


class Provider:
    """The strict fake, whose streams can be held half way. It tells conversations apart by their metadata."""

    def __init__(self):
        reply = Reply(thinking="Look further.", calls=[Call("Bash", {"command": "make"})])
        self.fake = FakeAnthropic(lambda _: reply, window=WINDOW)
        self.planned_errors, self.answers, self.responses = {}, {}, {}
        self.streams_may_end = threading.Event()
        self.streams_may_end.set()

    def answer(self, handler):
        request = Request(handler.received.body, handler.received.headers)
        task = request.body["metadata"]["user_id"]
        try:
            if status := self.planned_errors.pop(task, None):
                error = Rejected(f"A passing {status}.", status)
                error.body = self.fake.error_body(error)
                raise error
            self.responses[task] = self.fake.receive(request)
        except Rejected as error:
            self.answers[task] = error.status, json.dumps(error.body).encode()
            return handler.reply(*self.answers[task])
        events = self.fake.events(request, request.response)
        first, *rest = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n".encode() for each in events)
        self.answers[task] = 200, b"".join([first, *rest])
        handler.begin_stream()
        handler.chunk(first)
        self.streams_may_end.wait(60)
        handler.chunk(b"".join(rest))
        return handler.chunk(b"")


class Redis:
    def __init__(self, stack, folder):
        self._stack, self._folder, self._port = stack, folder, free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"
        self._client = stack.enter_context(redis.Redis.from_url(self.url))
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self._port), "--dir", self._folder, "--save", "3600 1"]
        self.process = self._stack.enter_context(
            subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        )
        self._stack.callback(self.process.kill)
        wait_until(self._takes_writes)

    def stop(self):
        self.process.terminate()  # It saves its data first.
        assert self.process.wait(60) == 0

    def set_disk(self, *, is_full):
        """Redis refuses writes from the first snapshot that fails until one succeeds."""
        set_disk(self.process, is_full=is_full)
        self._client.bgsave()
        wait_until(lambda: self._takes_writes() != is_full)

    def _takes_writes(self):
        with suppress(redis.RedisError):
            return self._client.set("probe", 1)
        return False


class Replica:
    def __init__(self, stack, command, environment, *, is_disk_full=False):
        self.process = stack.enter_context(
            subprocess.Popen(command, env=environment, text=True, stderr=subprocess.PIPE)
        )
        stack.callback(self.process.kill)
        set_disk(self.process, is_full=is_disk_full)
        origin, self.log = self.process.stderr.readline().split()[-1], []
        threading.Thread(target=self.log.extend, args=[self.process.stderr], daemon=True).start()
        self.client = stack.enter_context(httpx2.Client(base_url=origin, trust_env=False, timeout=120))


class Service:
    """The proxies, and clients whose calls go to each in turn."""

    def __init__(self, stack, folder):
        self.provider, self.redis = Provider(), Redis(stack, folder)
        server = stack.enter_context(upstream(self.provider.answer))
        command = [STUBBLE, "proxy", "--port", "0", "--upstream", server.origin, "--directory", folder / "store"]
        environment = os.environ | SETTINGS | {"STUBBLE_REDIS_URL": self.redis.url}
        self._new_replica = lambda **options: Replica(stack, command, environment, **options)
        self._clients = stack.enter_context(ThreadPoolExecutor(CONVERSATIONS))
        self.replicas = [self._new_replica(), self._new_replica()]
        fields = {"tools": [BASH, READ_OUTPUT], "thinking": {"type": "adaptive"}, "stream": True}
        self.requests = [messages_request(0, metadata={"user_id": f"task {n}"}, **fields) for n in range(CONVERSATIONS)]
        self.errors_seen, self._open_streams = [], []

    def play_round(self, result_tokens=SHORT):
        for call in self._begin_round(result_tokens):
            call.result()

    def restart_under_load(self, number, *, result_tokens=SHORT, is_disk_full=False):
        """The replica is told to stop while every client is in the middle of a stream."""
        self.provider.streams_may_end.clear()
        calls, old = self._begin_round(result_tokens), self.replicas[number]
        wait_until(lambda: len(self._open_streams) == CONVERSATIONS or any(call.done() for call in calls))
        old.process.terminate()
        assert is_refused_soon(old.client.base_url.port)
        self.replicas[number] = self._new_replica(is_disk_full=is_disk_full)
        assert old.process.poll() is None
        self.provider.streams_may_end.set()
        for call in calls:
            call.result()
        assert old.process.wait(60) == 0
        assert "Traceback" not in "".join(old.log)

    def metrics(self):
        return sum((Counter(metrics_of(replica.client)) for replica in self.replicas), Counter())

    def _begin_round(self, result_tokens):
        self._open_streams.clear()
        return [self._clients.submit(self._call, number, result_tokens) for number in range(CONVERSATIONS)]

    def _call(self, number, result_tokens):
        request, task = self.requests[number], f"task {number}"
        turn = len(request["messages"]) // 2
        client = self.replicas[(number + turn) % 2].client
        for _ in range(2):
            with client.stream("POST", "/v1/messages", json=request, headers={"stubble-conversation": task}) as reply:
                self._open_streams.append(task)
                assert (reply.status_code, reply.read()) == self.provider.answers[task]
            if reply.is_success:
                break
            self.errors_seen.append(reply.json()["error"]["message"])
        assert reply.is_success, reply.text
        result = lines_of(result_tokens, f"{task} step {turn}")
        request["messages"] += self.provider.fake.turn(self.provider.responses[task], [result])


@pytest.fixture
def service(tmp_path):
    with ExitStack() as stack:
        service = Service(stack, tmp_path)
        stack.callback(service.provider.streams_may_end.set)
        yield service


def test_clients_get_only_what_the_provider_gave_and_the_metrics_show_each_fault(service):
    for result_tokens in (WINDOW, MEDIUM, MEDIUM, MEDIUM, MEDIUM):
        service.play_round(result_tokens)
    healthy = service.metrics()
    assert healthy["results_replaced_total offload"] == CONVERSATIONS
    assert healthy["store_failures_total"] == healthy["fallbacks_total refused"] == 0

    # A rolling restart, which shows as counters that begin again.
    service.restart_under_load(0)
    assert all(request.dropped_thinking for request in service.provider.fake.requests[-CONVERSATIONS:])  # All edited.
    service.restart_under_load(1, result_tokens=LONG)
    assert service.metrics()["requests_total anthropic 200"] == CONVERSATIONS / 2

    # Passing errors: first for requests with a new offload, which can be sent without it, and then for any.
    for statuses in ((400, None), (529, 400)):
        service.provider.planned_errors = {f"task {n}": statuses[n % 2] for n in range(CONVERSATIONS)}
        service.play_round()
    refused = service.metrics()
    assert refused["fallbacks_total refused"] + refused["requests_total anthropic 400"] == CONVERSATIONS
    assert refused["fallbacks_total refused"] >= CONVERSATIONS / 2
    assert refused["requests_total anthropic 529"] == CONVERSATIONS / 2
    assert refused["store_failures_total"] == 0

    # Redis is down for a call to each replica.
    service.redis.stop()
    service.play_round(result_tokens=LONG)
    service.play_round()
    service.redis.start()
    down = service.metrics()
    assert down["store_failures_total"] >= 2 * CONVERSATIONS
    assert down["requests_over_budget_total"] > refused["requests_over_budget_total"]

    # Every disk is full, and a replica that starts meanwhile has only the store to go by.
    service.redis.set_disk(is_full=True)
    for replica in service.replicas:
        set_disk(replica.process, is_full=True)
    service.restart_under_load(0, is_disk_full=True)
    service.play_round()
    assert metrics_of(service.replicas[0].client)["store_failures_total"] >= CONVERSATIONS / 2
    service.redis.set_disk(is_full=False)

    full = service.metrics()
    service.play_round()
    assert service.metrics()["store_failures_total"] == full["store_failures_total"]
    assert max(request.tokens for request in service.provider.fake.requests[-CONVERSATIONS:]) <= BUDGET
    assert service.provider.fake.rejections == []
    assert set(service.errors_seen) == {"A passing 400.", "A passing 529."}
