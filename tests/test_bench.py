"""The benchmark's own meter."""

import subprocess
import sys

import pytest

from tests.bench.size import cpu_seconds

_WORKS_IN_A_THREAD = """import os, threading, time
def work():
    while time.thread_time() < 0.3: pass
threading.Thread(target=work).start()
while len(os.listdir('/proc/self/task')) > 1: time.sleep(0.05)
print(flush=True)
input()"""


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs only on Linux")
def test_cpu_time_includes_threads_that_have_ended():
    command = [sys.executable, "-c", _WORKS_IN_A_THREAD]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        used = cpu_seconds(process)
        process.communicate(b"\n")
    assert used >= 0.3
