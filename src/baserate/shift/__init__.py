"""The reference, the signals that leave it, and the incidents that they open."""
