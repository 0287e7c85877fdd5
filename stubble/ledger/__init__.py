"""Everything that is stored about a conversation: its decisions, and what responses have taught."""
