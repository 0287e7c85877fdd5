"""The steps of `Conversation.prepare`, one to a file."""
