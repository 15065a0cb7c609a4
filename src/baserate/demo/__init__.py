"""A simulated fraud stream, and the demonstrations that monitor it."""
