"""The built-in examples, which are ordinary problem files."""

from pathlib import Path

from backtilt.errors import InputError, suggest


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).with_name("examples").glob("*.toml"))}


def example_text(name: str) -> str:
    known = examples()
    if name not in known:
        raise InputError(name, f"is not a built-in example. {suggest(name, known)}")
    return known[name].read_text(encoding="utf-8")


def summary(name: str) -> str:
    """An example's first line, which is a comment."""
    return example_text(name).partition("\n")[0].removeprefix("# ")
