"""The way to the upstream: through the proxy that the user has named, and with the certificates that they trust."""

import logging
import os
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies

import httpx2

from stubble.integrations.proxy import network_variables as names

logger = logging.getLogger("stubble")

# A tool may run for minutes, and the call after it should not have to pay for a new handshake.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=100, keepalive_expiry=900)
# Meanwhile a probe each minute keeps a firewall from forgetting the connection. macOS has its own name for the option.
_IDLE_OPTION = getattr(socket, "TCP_KEEPIDLE", None) or vars(socket)["TCP_KEEPALIVE"]
_PROBES = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.IPPROTO_TCP, _IDLE_OPTION, 60)]


class Network(httpx2.AsyncBaseTransport):
    """`clients_own` are the variables in the wrapped client's settings, which win over the environment.

    httpx2 can choose a proxy too, but only from the environment, and it fails on a setting that no request needs.
    """

    def __init__(self, clients_own: Mapping[str, str]) -> None:
        self._tls = _tls_context({**os.environ, **clients_own})
        self._proxies = getproxies()
        for name in sorted(clients_own):  # As in the environment, a name in lower case wins.
            if match := names.PROXY.fullmatch(name):
                self._proxies[match[1].lower()] = clients_own[name]
        self._transports: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        kind = self._kind_of_proxy(request.url)
        if kind not in self._transports:
            self._transports[kind] = httpx2.AsyncHTTPTransport(
                verify=self._tls, limits=_LIMITS, proxy=self._proxy(kind), socket_options=_PROBES
            )
        return await self._transports[kind].handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _kind_of_proxy(self, url: httpx2.URL) -> str | None:
        """The first word of the variable that applies, or None for a direct connection."""
        exemptions = self._proxies.get("no", "").lower().replace(",", " ").split()
        if any(_covers(exemption, url) for exemption in exemptions):
            return None
        return next((kind for kind in (url.scheme, "all") if self._proxies.get(kind)), None)

    def _proxy(self, kind: str | None) -> httpx2.Proxy | None:
        if kind is None:
            return None
        scheme, _, address = self._proxies[kind].strip().rpartition("://")
        scheme = scheme.lower() or "http"
        if scheme == "socks":  # GNOME writes this.
            scheme = "socks5"
        try:
            if scheme == "https":
                return httpx2.Proxy(f"https://{address}", ssl_context=self._tls)
            return httpx2.Proxy(f"{scheme}://{address}")
        except (ValueError, httpx2.InvalidURL):
            # The value is not quoted, since it may hold a password.
            raise httpx2.ProxyError(f"{kind.upper()}_PROXY must be an http://, https:// or socks5:// URL.") from None


def _covers(exemption: str, url: httpx2.URL) -> bool:
    """Whether an entry of NO_PROXY covers the URL. It is a star, a range of addresses, or a domain and maybe a port."""
    if exemption == "*":
        return True
    with suppress(ValueError):
        return ip_address(url.host) in ip_network(exemption, strict=False)
    with suppress(httpx2.InvalidURL):
        named = httpx2.URL(f"{url.scheme}://{exemption.removeprefix(f'{url.scheme}://').lstrip('*.')}")
        return f".{url.host}".endswith(f".{named.host}") and named.port in (None, url.port)
    return False


def _tls_context(variables: Mapping[str, str]) -> ssl.SSLContext:
    """It trusts the system's certificates, and all that the variables add."""
    context = httpx2.create_ssl_context(trust_env=False)
    for name in names.AUTHORITY_FILES:
        if path := variables.get(name):
            with _passing_over_a_bad_file(name):
                context.load_verify_locations(cafile=path)
    if folders := variables.get(names.AUTHORITY_FOLDERS):
        context.load_verify_locations(capath=folders)
    if certificate := variables.get(names.CLIENT_CERTIFICATE):
        # With no passphrase at all, OpenSSL would ask for one on the terminal that the client is drawing on.
        key, passphrase = variables.get(names.CLIENT_KEY) or None, variables.get(names.PASSPHRASE, "")
        with _passing_over_a_bad_file(f"{names.CLIENT_CERTIFICATE} or {names.CLIENT_KEY}"):
            context.load_cert_chain(certificate, key, passphrase)
    return context


@contextmanager
def _passing_over_a_bad_file(variable: str) -> Iterator[None]:
    """The variable may be left over from another network, and the upstream may not need it."""
    try:
        yield
    except OSError as error:
        logger.warning("The file in %s cannot be used. %s", variable, error)
