"""A small shop's guide, note, skill and tools."""

GUIDE = """\
# Shop

## Safety
Never print a card number.

## Deployment
Deploy with `make ship`, on weekdays only.

```sh
# not a heading
make ship
```

### Rollback
To roll back a bad version, run `make unship`.

## Database
Migrations live in db/steps, and each needs a reverse step.
"""
NOTE = "The café in Zürich wants its invoices in francs.\n"
SKILL = """\
---
name: release-notes
description: Write the release notes for a version.
---
Group the changes by audience, and lead with what breaks.
"""


def tool(name, description):
    schema = {"type": "object", "properties": {"id": {"type": "string"}}}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    tool("refund_order", "Give a customer their money back."),
    tool("getWeather", "Tomorrow's forecast for a city."),
    tool("track_parcel", "Where a shipment is now."),
    *(tool(f"ledger_{n}", f"Reads page {n} of the accounts, with every posting and balance. " * 3) for n in range(60)),
]
