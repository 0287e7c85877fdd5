"""What outlasts a request: the ledger, what responses teach, and the originals."""
