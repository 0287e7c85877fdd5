from contextlib import ExitStack

import httpx2
import pytest

from stubble.integrations.pool import Pool
from stubble.integrations.proxy.app import Proxy
from stubble.integrations.proxy.conversations import KnownClient
from stubble.integrations.proxy.routes import Upstream
from stubble.integrations.proxy.server import serving
from stubble.integrations.proxy.sockets import listen, origin_of
from tests.proxy.company import company  # noqa: F401


@pytest.fixture
def start(config, clock):
    """Starts a proxy in front of an origin, a served fake or a `ChooseUpstream`, and returns a client for it."""
    with ExitStack() as stack:

        def start(
            upstream, *, on_report=None, allowed_hosts=(), clients_rule=None, single_user=False, network=(), **settings
        ):
            choose = upstream
            if not callable(upstream):
                origin = upstream if isinstance(upstream, str) else upstream.base_url.removesuffix(upstream.base_path)
                choose = Upstream(origin).choose
            pool = Pool(config.replace(**settings), on_report=on_report, clock=clock)
            listener = stack.enter_context(listen())
            client = KnownClient(compacts_at=clients_rule, network=dict(network))
            proxy = Proxy(pool, choose, allowed_hosts=allowed_hosts, single_user=single_user, client=client)
            stack.enter_context(serving({listener: proxy}))
            return stack.enter_context(httpx2.Client(base_url=origin_of(listener), trust_env=False, timeout=30))

        yield start
