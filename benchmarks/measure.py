"""Time and peak memory of a new process."""

import os
import subprocess
import sys
import time


def measure(arguments: list[str], cache: str = "off") -> tuple[float, float, bytes]:
    """Seconds, peak megabytes and standard output of Python with these arguments, and this cache of compiled code.

    A child's peak starts from its parent's size, so the caller should be small.
    """
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    command, started = [sys.executable, *arguments], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment | {"BACKTILT_CACHE": cache}) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output
