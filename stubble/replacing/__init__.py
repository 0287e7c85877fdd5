"""Storing content that leaves the prompt, writing what replaces it, and reading it back."""
