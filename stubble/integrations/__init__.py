"""Thin shells over `Conversation`, one for each host. Importing this package loads no framework."""
