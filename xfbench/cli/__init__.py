"""The command `xfbench`."""

import argparse
import io
import os
import sys
import traceback
import warnings
from collections.abc import Sequence

from xfbench.cli import check, commands, doctor, grade, lab
from xfbench.cli.options import BROKEN
from xfbench.errors import Error, Notice
from xfbench.version import __version__

_INTERRUPTED, _PIPE_CLOSED = 130, 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="xfbench", description="Draw, prove, run and time loop transformations."
    )
    parser.add_argument("--version", action="version", version=f"xfbench {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", required=True)
    for name, declare, run in [
        ("lab", lab.declare, lab.run),
        ("demo", commands.declare_demo, commands.demo),
        ("devices", commands.declare_devices, commands.devices),
        ("doctor", doctor.declare, doctor.run),
        ("check", check.declare, check.run),
        ("bench", commands.declare_bench, commands.bench),
        ("export", commands.declare_export, commands.export),
        ("grade", grade.declare, grade.run),
    ]:
        subparser = subparsers.add_parser(
            name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        subparser.set_defaults(run=run)
        declare(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, and give its exit code."""
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    if rest and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.rest = rest
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Names may be Greek where the terminal is not.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    with warnings.catch_warnings():
        warnings.simplefilter("default", Notice)
        warnings.showwarning = lambda message, *_, **__: print(f"note: {message}", file=sys.stderr)
        return _run(options)


def _run(options: argparse.Namespace) -> int:
    try:
        return int(options.run(options))
    except Error as error:
        print(f"xfbench {options.command}: {error}", file=sys.stderr)
        return BROKEN
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it ends, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception:
        # Left alone, Python would exit with 1, which says "refuted".
        traceback.print_exc()
        return BROKEN
