"""What the other tests need of Wine itself."""

from tests.windows.machine import PYTHON

_STARTS_MANY = """import subprocess
for _ in range(150):
    subprocess.run(['hostname'], check=True, stdout=subprocess.DEVNULL)"""


def test_the_preloader_lets_every_process_start(site):
    """Without Debian's wine64-preloader, a start fails when Linux has put the heap on an address that Windows fixes."""
    site.env["MALLOC_TOP_PAD_"] = str(64 << 20)  # So large a heap is there once in 25 starts, not once in thousands.
    assert site.call(PYTHON, "-c", _STARTS_MANY, code=None).returncode == 0
