"""stubble as an HTTP proxy, for clients whose code you cannot change. `docs/proxy.md` is the manual.

Start at `app.py`, which relays requests. For one that asks a model, `conversations.py` finds whose it is, and
`model_call.py` decides what is sent. `clients/` knows how to point each coding client at the proxy.
"""
