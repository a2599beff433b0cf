"""`xfbench check`: prove and run recipes, for people and for their CI."""

import argparse
import json
import textwrap
import traceback
from dataclasses import asdict, dataclass
from typing import Any

from xfbench import runtime, verify
from xfbench.cli import options as common
from xfbench.errors import Error
from xfbench.runtime.results import Check

#: Each status with its exit code. Of several files, the one that comes first here decides.
EXIT_CODES = {
    "broken": common.BROKEN,
    "refuted": common.WRONG,
    "mismatch": common.WRONG,
    "unknown": common.UNKNOWN,
    "proved": common.OK,
}


@dataclass
class _Report:
    file: str
    verdict: verify.Verdict | None = None
    check: Check | None = None
    error: str | None = None

    @property
    def status(self) -> str:
        """A fault that was found counts for more than a device that could not be used."""
        if self.verdict is not None and self.verdict.status == "refuted":
            return "refuted"
        if self.verdict is None or self.error is not None:
            return "broken"
        return "mismatch" if self.check is not None and not self.check.ok else self.verdict.status

    def __str__(self) -> str:
        parts = [str(part) for part in (self.verdict, self.check, self.error) if part is not None]
        return f"{self.file}: {self.status}\n" + textwrap.indent("\n".join(parts), "  ")

    def data(self) -> dict[str, Any]:
        steps = [part.first_bad_step for part in (self.verdict, self.check) if part is not None]
        return {
            "file": self.file,
            "status": self.status,
            "first_bad_step": next((step for step in steps if step is not None), None),
            "proof": None if self.verdict is None else asdict(self.verdict),
            "check": None if self.check is None else _check_data(self.check),
            "error": self.error,
        }


def _check_data(check: Check) -> dict[str, Any]:
    return {
        "ok": check.ok,
        "device": check.device.name,
        "sizes": [dict(sizes) for sizes in check.sizes],
        "first_bad_step": check.first_bad_step,
        "message": str(check),
    }


def declare(parser: argparse.ArgumentParser) -> None:
    """The arguments of `run`."""
    parser.epilog = (
        "Exit codes: 0 proved, and matches on the device; 1 refuted, or wrong on the device; "
        "2 broken: a file cannot be loaded or run; 3 unknown."
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help=common.FILE_HELP)
    parser.add_argument(
        "--against", metavar="FILE", help="such a file, which each must be equal to"
    )
    parser.add_argument("--no-run", action="store_true", help="only prove: this needs no device")
    parser.add_argument("--sanitize", action="store_true", help="also run under Oclgrind")
    common.add_sizes(parser, "several, chosen around the tiles")
    common.add_device(parser)
    common.add_timeout(parser)
    common.add_json(parser)
    common.add_source(parser)


def run(options: argparse.Namespace) -> int:
    """Prove recipes or source files, and check them on the device."""
    reports = []
    for path in options.files:
        reports.append(_examine(path, options))
        if not options.json:
            print(reports[-1])
    worst = min((report.status for report in reports), key=list(EXIT_CODES).index)
    if options.json:
        print(json.dumps({"status": worst, "files": [r.data() for r in reports]}, indent=2))
    return EXIT_CODES[worst]


def _examine(path: str, options: argparse.Namespace) -> _Report:
    report = _Report(path)
    try:
        kernel = common.open_file(path, options).kernel
        other = options.against
        against = None if other is None else common.open_file(other, options, kernel).kernel
        report.verdict = verify.prove(
            kernel, options.timeout, against=against, backend=options.backend
        )
        if not options.no_run:
            report.check = runtime.check(
                kernel,
                sizes=dict(options.sizes) or None,
                against=against,
                device=options.device,
                backend=options.backend,
                sanitize=options.sanitize,
                timeout=options.timeout,
            )
    except Error as error:
        report.error = str(error)
    except Exception as error:
        # Left alone, Python would exit with 1, which says "refuted".
        traceback.print_exc()
        report.error = f"A bug in xfbench: {type(error).__name__}: {error}"
    return report
