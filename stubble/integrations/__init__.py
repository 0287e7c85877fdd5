"""Thin shells over `Conversation`, one for each host. Importing this package loads no framework.

`intercept` holds what all that see the real request share, and `frameworks` what the agent frameworks share.
"""
