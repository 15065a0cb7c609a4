"""Where batches come from, and how a step is committed."""
