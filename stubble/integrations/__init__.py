"""Thin shells over `Conversation`, one for each host. Importing this package loads no framework.

`sdks` holds what the providers' SDKs share, and `frameworks` what the agent frameworks share.
"""
