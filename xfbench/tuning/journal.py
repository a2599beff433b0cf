"""Measurements kept on disk, in files that only grow.

Each record is one line with a checksum, appended by one write. So processes can share a file
without a lock, and damage costs only the lines that it touches.
"""

import hashlib
import json
import math
import os
import warnings
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from xfbench.errors import Notice
from xfbench.version import __version__


class Journal:
    """The records about `subject` in `folder`. With no folder, nothing is kept."""

    def __init__(self, folder: Path | None, *subject: object) -> None:
        digest = hashlib.sha256(repr((__version__, *subject)).encode()).hexdigest()[:32]
        self.path = None if folder is None else folder / f"{digest}.log"

    def read(self) -> list[dict[str, Any]]:
        """The records that are whole, oldest first."""
        lines: list[bytes] = []
        with suppress(OSError):
            lines = self.path.read_bytes().split(b"\n") if self.path else []
        records = []
        for line in lines:
            checksum, _, text = line.partition(b" ")
            if checksum == b"%08x" % zlib.crc32(text):
                with suppress(ValueError, RecursionError):
                    records.append(json.loads(text))
        return [record for record in records if isinstance(record, dict)]

    def append(self, record: dict[str, Any]) -> None:
        """Add a record. If the disk refuses, say so once and go on without it."""
        if self.path is None:
            return
        text = json.dumps(record).encode()
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
            try:
                # The line break in front ends whatever a writer that died left unfinished.
                os.write(descriptor, b"\n%08x %s\n" % (zlib.crc32(text), text))
            finally:
                os.close(descriptor)
        except OSError as error:
            self.path = None
            warnings.warn(f"Measurements are not being cached: {error}", Notice, stacklevel=2)


def is_amount(value: object) -> bool:
    """Whether a value from a record can be a time or a rate."""
    return type(value) is float and 0 <= value < math.inf
