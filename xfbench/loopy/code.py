"""Getting the code of a kernel."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xfbench import backends
from xfbench.backends.c.names import function_name
from xfbench.backends.c.printer import CPrinter
from xfbench.backends.c.signature import Signature
from xfbench.errors import notify
from xfbench.ir.kernel import Kernel
from xfbench.loopy.diagnostic import no_attribute
from xfbench.loopy.judging import require_sound_at
from xfbench.loopy.notes import argument_order, text_arguments
from xfbench.loopy.targets import PyOpenCLTarget
from xfbench.loopy.unit import TranslationUnit, as_unit
from xfbench.lowering.emitted import Code, Function, IndexType, Node, map_bodies
from xfbench.sharing.launcher import beside


@dataclass(frozen=True)
class GeneratedProgram:
    """One of the functions in the code."""

    name: str


@dataclass(frozen=True)
class CodeGenerationResult:
    """The code of a kernel."""

    source: str
    code: Code | None = None
    backend: str = "opencl"

    def device_code(self) -> str:
        """The text, in the target's language."""
        return self.source

    def all_code(self) -> str:
        """The same: no host code goes with it."""
        return self.source

    def host_code(self) -> str:
        """A Python module that launches the code from `NAME.cl` or `NAME.cu`. C needs none."""
        if self.code is None or self.backend == "c":
            return ""
        file = Path(self.code.program.kernel.name + (".cu" if self.backend == "cuda" else ".cl"))
        return "".join(beside(file, self.code, {}, self.backend).values())

    @property
    def device_programs(self) -> list[GeneratedProgram]:
        """The function of each launch."""
        return list(map(GeneratedProgram, self.code.symbols.values())) if self.code else []

    def __str__(self) -> str:
        return self.source

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("CodeGenerationResult", name)


def generate_code_v2(t_unit: Kernel, *, unsafe: bool = False) -> CodeGenerationResult:
    """The code of a kernel. A refuted one is refused unless `unsafe`."""
    unit = as_unit(t_unit)
    if not unsafe:
        require_sound_at(unit, {})
    code = backends.build(unit, None, backend := unit.target.backend)
    if unit.notes.order or type(unit.target) is not PyOpenCLTarget:
        code = _for_a_host(code, unit)
    return CodeGenerationResult(code.source, code, backend)


def _for_a_host(code: Code, unit: TranslationUnit) -> Code:
    """The code for a program that passes the kernel's `args` in order, as it would to loopy's."""
    kernel, declared = code.program.kernel, text_arguments(unit.history[0].arguments).get("dtypes")
    types = {(declared or {}).get(size, unit.notes.index_dtype) for size in kernel.sizes}
    index: IndexType = "int64" if "int64" in {unit.notes.index_dtype, *types} else "int32"
    if types - {index}:
        notify(f"The code takes each size as an {index}, which is not how all are declared.")
    order = [name for name in argument_order(unit) if name in (*kernel.types, *kernel.sizes)]
    for name in (name for name in argument_order(unit) if name not in order):
        notify(f"The kernel does not use {name!r}, so its code does not take it.")
    if unit.target.backend == "c":
        plain = CPrinter(code.program, code.body, index)
        names = {name: plain.names[name] for name in order}
        taken = {names[n]: plain.parameter(n, True).replace("restrict ", "{}") for n in order}
        signature = Signature(function_name(unit.name), taken, names=names)
        return CPrinter(code.program, code.body, index, signature).code()

    def reordered(body: Iterable[Node]) -> Iterator[Node]:
        for node in body:
            if isinstance(node, Function):
                yield replace(node, parameters=tuple(dict.fromkeys([*order, *node.parameters])))
            else:
                yield map_bodies(node, reordered)

    printer = backends.backend_named(unit.target.backend).printer
    return printer(code.program, tuple(reordered(code.body)), index, {})


def generate_code(kernel: Kernel, device: Any = None, *, unsafe: bool = False) -> tuple[str, None]:
    """The older form of `generate_code_v2`."""
    return generate_code_v2(kernel, unsafe=unsafe).device_code(), None
