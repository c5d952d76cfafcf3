"""What a watcher has saved and what other watchers say, and the status and history that follow from it."""
