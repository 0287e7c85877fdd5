from contextlib import ExitStack

import httpx2
import pytest

from stubble.integrations.pool import Pool
from stubble.integrations.proxy.app import Proxy
from stubble.integrations.proxy.routes import Upstream
from stubble.integrations.proxy.server import serving
from stubble.integrations.proxy.sockets import listen, origin_of


@pytest.fixture
def start(config, clock):
    """Starts a proxy in front of an origin or a served fake, and returns an HTTP client that talks to it."""
    with ExitStack() as stack:

        def start(upstream, *, on_report=None, allowed_hosts=(), clients_rule=None, single_user=False, **settings):
            origin = upstream if isinstance(upstream, str) else upstream.base_url.removesuffix(upstream.base_path)
            pool = Pool(config.replace(**settings), on_report=on_report, clock=clock)
            listener = stack.enter_context(listen())
            proxy = Proxy(
                pool,
                Upstream(origin).choose,
                allowed_hosts=allowed_hosts,
                compacts_at=clients_rule,
                single_user=single_user,
            )
            stack.enter_context(serving({listener: proxy}))
            return stack.enter_context(httpx2.Client(base_url=origin_of(listener), trust_env=False, timeout=30))

        yield start
