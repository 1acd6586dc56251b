"""Writing a plot or a report to the file that the user named."""

from pathlib import Path

from rocmonitor.errors import InputError


def write_file(path: Path, content: bytes) -> None:
    """Write the file, or raise an `InputError` that says why it cannot be written."""
    try:
        path.expanduser().write_bytes(content)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}. Name a file in a folder that you may write to."
        ) from None
