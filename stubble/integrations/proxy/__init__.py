"""stubble as an HTTP proxy, for clients whose code you cannot change. `docs/proxy.md` is the manual.

Start at `app.py`, which relays requests. `model_call.py` decides what is sent for one that asks a model, and `clients/`
knows how to point each coding client at the proxy.
"""
