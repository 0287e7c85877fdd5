"""How often a catalog's search has the right tool among its first results.

    python benchmarks/tool_retrieval.py FOLDER

FOLDER holds JSON files, each with "tools" (a description for each name) and "queries" (pairs of a query and the name of
the tool that it needs). The exit status is 1 if a matcher misses its target.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, Literal

from stubble.catalog.catalog import Catalog

TARGETS: dict[Literal["keywords", "embeddings"], float] = {"keywords": 0.65, "embeddings": 0.80}


def read_folder(folder: Path) -> tuple[list[dict[str, Any]], list[tuple[str, str]]]:
    """The tools, each with one argument since the files give no schemas, and the queries."""
    files = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
    if not files:
        sys.exit(f"There is no JSON file in {folder}.")
    schema = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    described = {name: text for file in files for name, text in file["tools"].items()}
    tools = [{"name": name, "description": text, "input_schema": schema} for name, text in described.items()]
    return tools, [(query, name) for file in files for query, name in file["queries"]]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--matcher", choices=TARGETS, help="Measure only this one.")
    options = parser.parse_args()
    tools, queries = read_folder(options.folder)
    print(f"{len(tools)} tools, {len(queries)} queries")
    missed = False
    for matcher in [options.matcher] if options.matcher else TARGETS:
        catalog = Catalog(tools=tools, matcher=matcher)
        found = [([entry.name for entry in catalog.search(query, limit=5)], name) for query, name in queries]
        first, in_five = (sum(name in names[:depth] for names, name in found) / len(found) for depth in (1, 5))
        print(f"{matcher}: first {first:.1%}, in the first five {in_five:.1%} (target {TARGETS[matcher]:.0%})")
        missed |= in_five < TARGETS[matcher]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
