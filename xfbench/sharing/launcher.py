"""Writes a launcher: the text in `standalone/`, followed by a description of one kernel."""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from pathlib import Path

from xfbench.analysis.arguments import some_sizes
from xfbench.backends.cuda.resources import ALIGNMENT, dynamic_memory, long_axes
from xfbench.backends.fit import buffers_of
from xfbench.backends.layout import alignments, split_extents
from xfbench.ir.affine import simplify
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Const, Expr, Var
from xfbench.ir.text import python_literal as literal
from xfbench.ir.traverse import free_variables, substitute
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, For, Function, Node
from xfbench.poly.sets import split_domain

_BFLOAT16 = "import ml_dtypes  # noqa: F401  (It teaches NumPy bfloat16.)\n"
_END = """

compile = KERNEL.compile
run = KERNEL.run

if __name__ == "__main__":
    KERNEL.try_out(sys.argv[1:])
"""


def index_variables(array: Array, pattern: str) -> tuple[Expr, ...]:
    """A variable for each axis, named by putting its number into `pattern`."""
    return tuple(Var(pattern.format(axis)) for axis in range(len(array.shape)))


def beside(source: Path, code: Code, sizes: Mapping[str, int], backend: str) -> dict[Path, str]:
    """A module with `compile` and `run` for the code in the file `source`, and its own file."""
    folder = resources.files("xfbench.sharing.standalone")
    common, own = (folder.joinpath(f"{n}.py").read_text("utf-8") for n in ("common", backend))
    if DType.BFLOAT16 in code.program.kernel.types.values():
        common = common.replace("import numpy as np\n", f"{_BFLOAT16}import numpy as np\n")
    own = re.sub(r'^""".*\n|from xfbench\..*\n\n', "", own)
    described = _described(code, source.name, sizes, backend)
    return {source.with_name(f"{source.stem}_launcher.py"): f"{common}\n{own}\n\n{described}{_END}"}


def _described(code: Code, source_name: str, sizes: Mapping[str, int], backend: str) -> str:
    kernel = code.program.kernel
    examples = some_sizes(kernel, None, 64) | {n: sizes[n] for n in kernel.sizes if n in sizes}
    wanted = alignments(code, ALIGNMENT) if backend == "cuda" else alignments(code)
    arrays = (line for a in buffers_of(code).values() for line in _array(a, wanted[a.name]))
    numbers = dict.fromkeys(kernel.sizes, code.index_type) | dict(kernel.scalars)
    conditions = split_domain(kernel.assumptions, kernel)[0]
    lines = [
        "def launches(v: Values) -> Iterator[Launch]:",
        *(list(_launches(code.body, code, backend, "    ")) or ["    yield from ()"]),
        "",
        "",
        "KERNEL = Kernel(",
        f"    source=Path(__file__).with_name({literal(source_name)}),",
        f"    index_type={literal(code.index_type)},",
        f"    numbers={literal(numbers)},",
        f"    example_sizes={literal(examples)},",
        f"    allows=lambda v: {' and '.join(f'({_python(c)})' for c in conditions) or True},",
        "    arrays={",
        *(f"        {line}" for line in arrays),
        "    },",
        "    launches=launches,",
        "    function=Built,",
        ")",
    ]
    return "\n".join(lines)


def _python(expr: Expr) -> str:
    """Sizes are looked up in `v`, so that no name of the user's can hide one of the launcher's."""
    names = [name for name in free_variables(expr) if name.isidentifier()]
    return str(substitute(expr, {name: Var(f"v[{literal(name)}]") for name in names}))


def _listed(exprs: Iterable[Expr]) -> str:
    return f"[{', '.join(map(_python, exprs))}]"


def _array(array: Array, alignment: int) -> Iterator[str]:
    yield f"{literal(array.name)}: Array("
    yield f"    dtype={literal(array.dtype)},"
    yield f"    shape=lambda v: {_listed(array.shape)},"
    yield f"    length=lambda v: {_python(array.strides()[1])},"
    if array.layout is not None:
        yield f"    offset=lambda v, i: {_python(array.offset(index_variables(array, 'i[{}]')))},"
        axes = zip(split_extents(array), array.strides()[0], strict=True)
        yield f"    axes=lambda v: [{', '.join(map(_listed, axes))}],"
    yield f"    alignment={alignment},"
    if array.is_input:
        yield "    is_input=True,"
    if array.is_output:
        yield "    is_output=True,"
    if found := dict(_sizes_in(array.shape)):
        yield f"    gives={literal(found)},"
    yield "),"


def _sizes_in(shape: tuple[Expr, ...]) -> Iterator[tuple[str, list[int]]]:
    """Each size that is the length of an axis less a constant, with that axis and constant."""
    for axis, extent in enumerate(shape):
        for name in sorted(free_variables(extent)):
            if isinstance(rest := simplify(extent - Var(name)), Const):
                yield name, [axis, int(rest.value.real)]


def _launches(body: Iterable[Node], code: Code, backend: str, indent: str) -> Iterator[str]:
    for node in body:
        if isinstance(node, Function):
            groups, items = map(_listed, node.shape())
            yield f"{indent}yield Launch("
            yield f"{indent}    {literal(code.names[node.name])}, {literal(node.parameters)},"
            yield f"{indent}    groups={groups}, items={items},"
            if backend == "cuda":
                shared = dynamic_memory(code.program.kernel, node).length
                parts = [axis.number for axis in long_axes(code.program.kernel, node)]
                yield f"{indent}    shared={shared}, parts={parts},"
            yield f"{indent})"
        elif isinstance(node, For):
            bounds = [node.lower, simplify(node.upper + 1), *[Const(node.step)] * (node.step != 1)]
            yield f"{indent}for v[{literal(node.loop)}] in range({_listed(bounds)[1:-1]}):"
            yield from list(_launches(node.body, code, backend, indent + "    ")) or [
                f"{indent}    pass"
            ]
