"""Reading and writing whole files, so that a fault is an `xb.Error` and loses nothing."""

import contextlib
import os
import secrets
import shutil
from pathlib import Path

from xfbench.errors import LimitError, RecipeError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """`path`, with a leading `~` expanded."""
    if not isinstance(path, str | os.PathLike):
        raise RecipeError(f"Expected the path of a file, not {type(path).__name__}.")
    return Path(os.path.expanduser(os.fsdecode(path)))


def read(path: PathLike, limit: int) -> bytes:
    """The content of a file of at most `limit` bytes."""
    try:
        with as_path(path).open("rb") as file:
            content = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise RecipeError(f"Cannot read {path}: {_reason(error)}.") from None
    if len(content) > limit:
        raise LimitError(f"{path} is larger than the limit of {limit:,} bytes.")
    return content


def write(path: PathLike, text: str) -> None:
    """Replace a file at once: a reader, or a fault, finds all of the old text or all of the new."""
    try:
        target = Path(os.path.realpath(as_path(path)))
        if target.exists() and not target.is_file():
            raise RecipeError(f"Cannot write {path}: it is not an ordinary file.")
        # Replacing asks only the folder's leave.
        if target.exists() and not os.access(target, os.W_OK):
            raise RecipeError(f"Cannot write {path}: it is read-only.")
        _replace(target, text.encode("utf-8", "backslashreplace"))
    except (OSError, ValueError) as error:
        raise RecipeError(f"Cannot write {path}: {_reason(error)}. Nothing was changed.") from None


def _replace(target: Path, content: bytes) -> None:
    # Not `tempfile`, whose files ignore the umask and so could not be shared.
    draft = target.with_name(f".xfbench-{secrets.token_hex(6)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
