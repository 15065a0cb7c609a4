"""Statistics that know nothing of where their arrays come from."""
