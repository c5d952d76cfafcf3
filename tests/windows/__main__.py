"""`make test-windows`: sets Wine up if need be, and runs the tests with only loopback. Arguments go to pytest."""

import os
import platform
import shutil
import subprocess
import sys

from tests.windows import prefix


def obstacle():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "they need Linux on x86-64"
    if subprocess.run([prefix.ISOLATED, "true"]).returncode:
        return "this machine may not make a network namespace"
    return None


if why := obstacle():
    print(f"THE WINDOWS TESTS WERE NOT RUN: {why}.")
    sys.exit()
if missing := [name for name in ("wine", "wineserver", "ld", "micromamba") if not shutil.which(name)]:
    remedy = "Install micromamba, and Debian's wine, wine64-preloader and binutils."
    sys.exit(f"Not installed: {', '.join(missing)}. {remedy}")
prefix.prepare()
pytest = [sys.executable, "-m", "pytest", "-q", "--timeout=900", *(sys.argv[1:] or ["tests/windows"])]
os.execv(prefix.ISOLATED, [prefix.ISOLATED, *pytest])
