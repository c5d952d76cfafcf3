"""What the human reads: the status, the history and the morning report."""
