"""Times a whole process."""

import subprocess
import sys
import time

import psutil


def measure(*arguments: object) -> tuple[float, float]:
    """The seconds and peak gigabytes of a Python process.

    The system's own record of the peak would include this process's memory, from before the fork.
    """
    start, peak, command = time.perf_counter(), 0, [sys.executable, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 1e9
