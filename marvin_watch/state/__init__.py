"""What a watcher has saved, what the human and other watchers say, and the evidence that follows from it."""
