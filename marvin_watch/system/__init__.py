"""The operating system. What differs between POSIX and Windows sits behind `native`."""

import sys

if sys.platform == "win32":
    from marvin_watch.system import windows as native
else:
    from marvin_watch.system import posix as native

__all__ = ["native"]
