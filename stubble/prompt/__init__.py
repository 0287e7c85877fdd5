"""The caller's history, and the prompt that the ledger's decisions make of it."""
