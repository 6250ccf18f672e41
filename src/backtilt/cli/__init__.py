"""The command line: arguments, progress and printing. JAX is imported only by a command that needs it."""

from typing import NoReturn

from backtilt.cli import process


def main() -> NoReturn:
    process.prepare()
    from backtilt.cli.app import app  # after `prepare`, so that Ctrl-C during the import is clean

    code = 0
    try:
        app(prog_name="backtilt")
    except SystemExit as stop:
        code = int(stop.code or 0)
    process.leave(code)
