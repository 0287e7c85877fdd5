"""What every request goes through around the steps: reading it, the modes, and storing what was decided."""
