"""The request being prepared, and the replacements and cuts that its steps choose from."""
