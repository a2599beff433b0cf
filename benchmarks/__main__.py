"""`python -m benchmarks`: every row that this machine allows, as a Markdown table."""

import argparse
import dataclasses
import fnmatch
import importlib
import json
import os
import pkgutil
import platform
import sys
import traceback
from pathlib import Path

import benchmarks
import xfbench as xb
from benchmarks.rows import Options, Result, Row


def all_rows() -> list[Row]:
    """The `ROWS` of every module in this package."""
    names = (m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__")
    modules = (importlib.import_module(f"benchmarks.{name}") for name in names)
    return [row for module in modules for row in getattr(module, "ROWS", ())]


def _amount(value: float | None, unit: str) -> str:
    if value is None:
        return "not measured"
    if unit == "s":
        value, unit = (value * 1e3, "ms") if value < 10 else (value, "s")
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"


def line(result: Result) -> str:
    """The result as a row of the table."""
    ratio, target = result.ratio, result.target
    verdict = "" if ratio is None or target is None else " met" if ratio >= target else " MISSED"
    cells = (
        result.work,
        _amount(result.ours, result.unit),
        f"{result.peer}: {_amount(result.theirs, result.unit)}",
        "" if ratio is None else f"{ratio:.2f}x",
        "" if target is None else f"{target:g}x{verdict}",
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help="names or patterns of rows; by default all")
    parser.add_argument("--list", action="store_true", help="name the rows and stop")
    parser.add_argument("--device", help="words from a device's name; by default the best")
    parser.add_argument("--budget", type=float, help="seconds to tune each kernel for")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument(
        "--loopy",
        default=os.environ.get("LOOPY_PYTHON"),
        help="a Python that has loopy==2025.2 and islpy==2025.2.5; by default $LOOPY_PYTHON",
    )
    return parser


def _devices(rows: list[Row], words: str | None) -> dict[str, object]:
    """The best working device of each kind that a row needs."""
    kinds = {row.needs for row in rows if row.needs}
    found: dict[str, object] = {}
    for device in xb.devices() if kinds else ():
        named = (words or "").lower() in f"{device.name} {device.platform}".lower()
        if device.works and named and device.kind in kinds:
            found.setdefault(device.kind, device)
    return found


def main(arguments: list[str] | None = None) -> int:
    """Run the rows. The status is 1 if one broke, and 0 even if a target was missed."""
    parser = _parser()
    given = parser.parse_args(arguments)
    rows = all_rows()
    names = [row.name for row in rows]
    for pattern in given.rows:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no row matches {pattern!r}; the rows are {', '.join(names)}")
    rows = [r for r in rows if any(fnmatch.fnmatch(r.name, p) for p in given.rows or ["*"])]
    if given.list:
        print("\n".join(f"{row.name:32}{row.needs}" for row in rows))
        return 0
    devices = _devices(rows, given.device)
    print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(*devices.values(), sep="\n")
    print("\n| work | xfbench | peer | ratio | target | note |\n|---|---|---|---|---|---|")
    results, status = [], 0
    for row in rows:
        if row.needs and row.needs not in devices:
            print(f"| {row.name} | | | | | skipped: no {row.needs.upper()} device |", flush=True)
            continue
        try:
            for result in row.measure(Options(devices.get(row.needs), given.budget, given.loopy)):
                print(line(result), flush=True)
                results.append({"row": row.name, **dataclasses.asdict(result)})
        except Exception:
            print(f"| {row.name} | | | | | broke: see standard error |", flush=True)
            traceback.print_exc()
            status = 1
        if given.json:
            given.json.write_text(json.dumps(results, indent=1) + "\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
