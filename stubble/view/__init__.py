"""The page that `stubble view` writes. `figures` and `edits` gather its facts, and `page` puts them into one file."""
