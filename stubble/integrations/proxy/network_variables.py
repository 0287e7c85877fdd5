"""The variables that say how to get through a company's network. `network.py` follows them, but is slow to import."""

import re
from collections.abc import Mapping

# Each names more certificates to trust: for OpenSSL, Node.js, Codex, Python's requests and curl.
AUTHORITY_FILES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
AUTHORITY_FOLDERS = "SSL_CERT_DIR"
CLIENT_CERTIFICATE, CLIENT_KEY = "CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY"
PASSPHRASE = "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"
FILES = (*AUTHORITY_FILES, CLIENT_CERTIFICATE, CLIENT_KEY)

PROXY = re.compile(r"(https?|all|no)_proxy", re.IGNORECASE)


def network_variables(variables: object) -> dict[str, str]:
    """Picks them from an environment, or from a table in a client's settings, which may hold anything."""
    if not isinstance(variables, Mapping):
        return {}
    return {name: value for name, value in variables.items() if _is_one(name) and isinstance(value, str)}


def _is_one(name: str) -> bool:
    return name in (*FILES, AUTHORITY_FOLDERS, PASSPHRASE) or bool(PROXY.fullmatch(name))
