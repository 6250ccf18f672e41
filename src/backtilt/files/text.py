"""Reading a text file of bounded size."""

from pathlib import Path

import chardet

from backtilt.errors import InputError

#: A file of numbers has too few letters to tell code pages apart. Any other spoils only its words.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def read_text(path: Path, megabytes: int) -> str:
    try:
        require_size(path, megabytes)
        with path.open("rb") as file:
            data = file.read(megabytes * 2**20)
    except OSError as error:
        raise InputError("", f"cannot be read: {error.strerror}.") from None
    # Bytes that do not decode are harmless in comments and labels, and fail to parse anywhere else.
    return data.decode(chardet.detect(data, include_encodings=_ENCODINGS)["encoding"] or "utf-8", "replace")


def require_size(path: Path, megabytes: int) -> None:
    if path.stat().st_size > megabytes * 2**20:
        raise InputError("", f"is over the limit of {megabytes:,} MB. Keep large arrays in .npy or Parquet files.")
