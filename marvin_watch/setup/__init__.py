"""The commands that set a project up and check it: `init`, `doctor`, `service` and `demo`."""
