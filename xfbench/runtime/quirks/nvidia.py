"""Keeping NVIDIA's compiler from miscalculating addresses in a loop.

Its base address strength reduction (driver 580, CUDA 13.0) derives the addresses of an array in a
loop from one another. Where they advance by a symbolic stride it can be off by a constant, as for
`a[(i + 1)*n + 1] - a[i*n + 1]`. It leaves alone a subscript that it cannot trace to the loop's
counter, so such subscripts get a copy of the counter that went through an empty `asm`.
"""

import re
from collections.abc import Iterator

from xfbench.codegen.emitted import Assign, Code, For, If, Node, walk
from xfbench.ir.affine import linear
from xfbench.ir.expr import Access, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables

PLATFORM = "NVIDIA CUDA"
_HEADER = re.compile(r" *for \((int|long) (\w+) = .* \{")
_TOKEN = re.compile(r"\w+\[?|[][]")
_REGISTERS = {"int": "r", "long": "l"}


def _accesses(node: Node) -> list[Access]:
    match node:
        case Assign():
            return [*accesses(node.target), *accesses(node.value)]
        case If():
            return accesses(node.condition)
        case For():
            return [*accesses(node.lower), *accesses(node.upper)]
    return []


def _arrays_at_risk(kernel: Kernel, loop: For) -> Iterator[str]:
    """Those with several accesses that advance by more than a constant in each iteration."""
    nodes = list(walk(loop.body))
    inner = {node.loop for node in nodes if isinstance(node, For)}
    seen = set()
    for access in dict.fromkeys(access for node in nodes for access in _accesses(node)):
        array = kernel.arrays[access.name]
        atoms = (a for a in linear(array.offset(access.indices)).terms if a != Var(loop.loop))
        strided = any(loop.loop in free_variables(atom) for atom in atoms)
        if strided and any(map(free_variables, array.strides()[0])):
            # Unrolling an inner loop makes several accesses of one.
            if access.name in seen or not inner.isdisjoint(free_variables(access)):
                yield access.name
            seen.add(access.name)


def _in_subscripts(line: str, arrays: set[str], old: str, new: str) -> str:
    """`line` with the variable `old` renamed inside the subscripts of `arrays`."""
    opened: list[str] = []

    def visit(match: re.Match[str]) -> str:
        token = match[0]
        if token.endswith("["):
            opened.append(token[:-1])
        elif token == "]":
            opened.pop()
        return new if token == old and opened and opened[-1] in arrays else token

    return _TOKEN.sub(visit, line)


def source_for(code: Code) -> str:
    """The text to hand to NVIDIA's compiler."""
    lines = code.source.split("\n")
    for node, (first, last) in zip(walk(code.body), code.spans, strict=True):
        header = _HEADER.fullmatch(lines[first - 1])
        if not (isinstance(node, For) and header and header[2] == code.names[node.loop]):
            continue
        if arrays := {code.names[name] for name in _arrays_at_risk(code.program.kernel, node)}:
            c_type, counter = header.groups()
            copy = f"xb_opaque_{counter}"
            lines[first - 1] += (
                f' {c_type} {copy} = {counter}; asm("" : "+{_REGISTERS[c_type]}"({copy}));'
            )
            lines[first:last] = [
                _in_subscripts(n, arrays, counter, copy) for n in lines[first:last]
            ]
    return "\n".join(lines)
