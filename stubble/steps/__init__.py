"""The steps of `Conversation.prepare`, one file each. Each takes the draft."""
