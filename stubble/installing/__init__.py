"""`stubble install`: a proxy that is always on, and a client's settings that point at it. See `docs/install.md`.

Start at `plan.py`, which works out what to change, and `setup.py`, which changes it. The client's hooks and the service
manager run the script of `launcher.py`, which leads to `__main__.py`. `port.py` and `service.py` keep the proxy alive.
"""
