"""The short messages that keep the roles in a legal order where nothing else can.

A model may imitate them, so a cut keeps whole exchanges instead. They are left for the cuts of format versions 1 and 2,
and for two system messages that meet after the provider's own summary.
"""

from stubble.formats import Format
from stubble.formats.neutral import Role
from stubble.ledger.records import Insert
from stubble.notes import FILLER

# Bedrock and many chat templates want the user and the assistant to alternate. Claude also wants a system message to
# follow the user and to be followed by the assistant.
_ROLES_BETWEEN: dict[tuple[Role | None, Role], tuple[Role, ...]] = {
    ("user", "user"): ("assistant",),
    ("system", "user"): ("assistant",),
    ("system", "system"): ("assistant", "user"),
    ("assistant", "assistant"): ("user",),
    ("assistant", "system"): ("user",),
}


def fillers(format: Format, before: Role | None, after: Role, position: int) -> list[Insert]:
    roles = _ROLES_BETWEEN.get((before, after), ())
    return [Insert(position=position, message=format.text_message(role, FILLER), is_filler=True) for role in roles]
