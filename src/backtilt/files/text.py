"""Reading a file of bounded size."""

from pathlib import Path

from backtilt.errors import InputError


def read_text(key: str, path: Path, megabytes: int) -> str:
    """The file as UTF-8. Other bytes are harmless in comments and labels, and fail to parse anywhere else."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(megabytes * 2**20 + 1)
    except OSError as error:
        raise InputError(key, f"cannot be read: {error.strerror}.") from None
    if len(text) > megabytes * 2**20:
        raise InputError(key, f"is over the limit of {megabytes} MB. Keep large arrays in .npy files.")
    if "\0" in text:
        raise InputError(key, "is not UTF-8 text. Save it again as UTF-8.")
    return text
