"""What the human does to the work: telling, stopping, taking back and undoing."""
