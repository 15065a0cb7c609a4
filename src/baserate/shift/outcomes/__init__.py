"""What the labels and scores say of outcomes: the kind of change, its size and its cost."""
