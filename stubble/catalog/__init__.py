"""A catalog of tools, skills, documents and memory, and the choice of what a prompt needs from it."""
