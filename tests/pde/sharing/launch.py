"""Real processes, which meet on the loopback interface."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import jax

ROOT = Path(__file__).parents[3]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def started(commands, devices=1, settings=None):
    """Python with each list of arguments, and with the environment variables in the matching `settings`."""
    foreign = lambda name: name.lower().endswith("_proxy") or name.startswith(("JAX_COORD", "SLURM_", "OMPI_"))
    environment = {name: value for name, value in os.environ.items() if not foreign(name)} | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    # A test run in the background ignores Ctrl-C, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGINT, before)
        children, pipes = [], {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        for arguments, more in zip(commands, settings or [{}] * len(commands), strict=True):
            child = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, env=environment | more, **pipes)
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
        yield children


def endings(children):
    """Each one's exit code, output and messages. The time-out only turns a hang into a failure."""
    said = [child.communicate(timeout=600) for child in children]
    return [(child.returncode, *streams) for child, streams in zip(children, said, strict=True)]
