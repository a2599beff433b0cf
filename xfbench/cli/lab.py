"""`xfbench lab`: JupyterLab on a copy of the course that the user may change."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import xfbench
from xfbench.cli.options import OK
from xfbench.errors import ArgumentError
from xfbench.sharing import files

_PACKAGE = Path(xfbench.__file__).parent
NO_EXTENSION = (
    "This xfbench was built without its JupyterLab extension (launcher card, commands, "
    '"Insert as cell", opening recipes) or its code editor. The workbench works without them. '
    "To get them, install Node.js 20.19 or later and then install xfbench again."
)


def declare(parser: argparse.ArgumentParser) -> None:
    """The arguments of `run`."""
    parser.epilog = "Other options, written as --port=8899 or --no-browser, go to JupyterLab."
    parser.add_argument(
        "folder",
        nargs="?",
        help="where to keep the course; files already there are never replaced "
        "(default: ./xfbench-examples)",
    )
    parser.add_argument("--no-start", action="store_true", help="only copy the course")
    # Declared so that its value is not taken for the folder.
    parser.add_argument("--port", type=int, help="the port to listen on")


def run(options: argparse.Namespace) -> int:
    """Open JupyterLab on the examples."""
    folder = course_folder(options.folder)
    print(f"The course is in {folder}")
    if not has_extension():
        print(f"note: {NO_EXTENSION}", file=sys.stderr)
    if options.no_start:
        return OK
    port = [] if options.port is None else [f"--port={options.port}"]
    command = jupyter_command(folder, [*port, *options.rest])
    if os.name == "posix":
        # In place of this process, so that Ctrl-C and other signals reach Jupyter itself.
        os.execv(command[0], command)
    return subprocess.call(command)


def course_folder(wanted: str | None) -> Path:
    """A folder with every lesson in it. Those that it lacks are copied.

    A checkout gets a copy too, so that a student's answers do not end up in its tests.
    """
    installed = _PACKAGE / "examples"
    course = installed if installed.is_dir() else _PACKAGE.parent / "examples"
    folder = files.as_path(wanted or "xfbench-examples").absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot make {folder}: {error.strerror}. Name another: xfbench lab FOLDER."
        raise ArgumentError(message) from None
    for lesson in sorted(course.glob("[0-9][0-9]_*")):
        if not os.path.lexists(folder / lesson.name):
            files.write(folder / lesson.name, lesson.read_text(encoding="utf-8"))
    return folder


def jupyter_command(folder: Path, extra: list[str]) -> list[str]:
    """Jupyter keeps its token. It listens on loopback even if a settings file says otherwise."""
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}"]
    if not any(word.split("=")[0] in ("--ip", "--ServerApp.ip") for word in extra):
        command.append("--ip=127.0.0.1")
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in extra:
        command.append("--allow-root")
    return [*command, *extra]


def has_extension() -> bool:
    """Whether Jupyter can find the extension."""
    from jupyter_core.paths import jupyter_path

    return any(Path(folder, "xfbench-lab").is_dir() for folder in jupyter_path("labextensions"))
