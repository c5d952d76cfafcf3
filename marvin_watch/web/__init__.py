"""The web page: a process of its own, which does nothing that the Python API cannot."""
