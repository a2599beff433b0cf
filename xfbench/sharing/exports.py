"""`export`: a history as a script, a notebook, a page, OpenCL or a figure."""

import copy
from collections.abc import Mapping
from pathlib import Path

from xfbench.analysis.arguments import whole_numbers
from xfbench.errors import ArgumentError, RecipeError, unknown_name
from xfbench.sharing import files, notebook, recipe
from xfbench.sharing.session import Session, session_of

_KINDS = ".py, .ipynb, .html, .cl, .cu, .c, .svg or .xf.json"


def export(
    source: object,
    path: files.PathLike,
    *,
    sizes: Mapping[str, int] | None = None,
    launcher: bool = False,
    figure: str | None = None,
    time: bool = False,
) -> list[Path]:
    """Write a kernel, or the current state of a workbench, in the form that `path` ends in.

    - `.py`: a script of the steps. `.ipynb`: a notebook with a cell for each.
    - `.html`: an offline page that steps through the history.
    - `.cl`: the OpenCL, headed by its verdict and launch sizes.
    - `.cu`: the CUDA, and a host function that launches it.
    - `.c`: one function in C, and beside it its header. If the kernel came from a C function, it
      has that signature.
    - `.svg`: a figure.

    Args:
        sizes: The sizes to show and time, over those of a workbench.
        launcher: With `name.cl` or `name.cu`, also write `name_launcher.py`, which needs only
            NumPy, and pyopencl or CUDA's bindings.
        figure: With `.svg`: "nest" (the default), "domain", "graph" or "timing".
        time: First time each step on the default device, for a page or a timing figure.

    Returns:
        The files that were written.
    """
    target = files.as_path(path)
    kind = target.suffix.lower()
    if launcher and kind not in (".cl", ".cu"):
        raise ArgumentError("A launcher goes with a .cl or .cu file.")
    if figure is not None and kind != ".svg":
        raise ArgumentError("A figure goes into a .svg file.")
    session = _at_sizes(session_of(source), sizes)
    if time:
        from xfbench.sharing.times import measure

        measure(session)
    texts = _texts(session, target, launcher, figure or "nest")
    for file, text in texts.items():
        files.write(file, text)
    return list(texts)


def _at_sizes(session: Session, sizes: Mapping[str, int] | None) -> Session:
    """A view of the same tree, so that an export leaves a workbench's own sizes alone."""
    view = copy.copy(session)
    given = whole_numbers(sizes)
    known = {name for node in session.nodes for name in (*node.kernel.sizes, *node.kernel.scalars)}
    for name in given:
        if name not in known:
            raise ArgumentError(unknown_name("size", name, known))
    view.sizes = session.sizes | given
    return view


def _texts(session: Session, target: Path, launcher: bool, figure: str) -> dict[Path, str]:
    """The views and the prover are imported late: saving a recipe needs neither."""
    match target.suffix.lower():
        case ".json":
            return {target: recipe.dumps(session)}
        case ".py":
            return {target: notebook.script_text(session)}
        case ".ipynb":
            return {target: notebook.notebook_text(session)}
        case ".html" | ".htm":
            from xfbench.sharing.page import page_text

            return {target: page_text(session)}
        case ".svg":
            from xfbench.sharing.figures import figure_text

            return {target: figure_text(session, figure)}
        case ".cl":
            from xfbench.sharing.opencl import opencl_texts

            return opencl_texts(session, target, launcher)
        case ".cu":
            from xfbench.sharing.cuda import cuda_texts

            return cuda_texts(session, target, launcher)
        case ".c":
            from xfbench.sharing.c import c_texts

            return c_texts(session.kernel, target)
    raise RecipeError(f"Cannot export to {target}: the name must end in {_KINDS}.")
