"""Running the watcher under the system's own service manager."""
