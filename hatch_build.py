"""Puts the JupyterLab extension, the workbench's code editor and the course into the wheel.

The first two are built with Node.js. Where that fails the wheel goes without them, since
everything else works all the same; `xfbench lab` repeats the warning, which pip hides.
"""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_INPUTS = ("src/*", "schema/*", "style/*", "*.json", "bundle-editor.mjs")
#: Each script of package.json, and the last file that it writes.
_PRODUCTS = {
    "build:editor": "../xfbench/widgets/bundled/LICENSES.txt",
    "build": "dist/package.json",
}


def _is_current(product: Path, folder: Path, patterns: tuple[str, ...]) -> bool:
    if (folder.parent / "PKG-INFO").exists():  # The times of an unpacked sdist say nothing.
        return product.exists()
    times = [path.stat().st_mtime for pattern in patterns for path in folder.glob(pattern)]
    return product.exists() and product.stat().st_mtime >= max(times)


def _build_extension(folder: Path) -> str | None:
    """Bring the `_PRODUCTS` up to date, or say why that cannot be done."""
    stale = [name for name, p in _PRODUCTS.items() if not _is_current(folder / p, folder, _INPUTS)]
    if not stale:
        return None
    npm = shutil.which("npm")
    if npm is None:
        return "npm was not found"
    commands = [["run", "--silent", name] for name in stale]
    if not _is_current(folder / "node_modules/.package-lock.json", folder, ("package-lock.json",)):
        commands.insert(0, ["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
    for command in commands:
        if subprocess.run([npm, *command], cwd=folder, check=False).returncode:
            shutil.rmtree(folder / "dist", ignore_errors=True)
            return f"`npm {' '.join(command)}` failed"
    return None


class Hook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        problem = _build_extension(root / "labextension")
        if problem:
            self.app.display_warning(
                f"xfbench is built without its JupyterLab extension or CodeMirror: {problem}. The "
                "workbench works all the same. To get them, install Node.js 20.19 or later, and "
                "install again."
            )
        if self.target_name != "wheel":
            return
        if not problem:
            build_data["shared_data"]["labextension/dist"] = (
                "share/jupyter/labextensions/xfbench-lab"
            )
        if version != "editable":
            for lesson in sorted(root.glob("examples/[0-9][0-9]_*")):
                build_data["force_include"][str(lesson)] = f"xfbench/examples/{lesson.name}"
