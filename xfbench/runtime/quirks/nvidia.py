"""Ways round two faults of NVIDIA's compiler (driver 580, CUDA 13.0).

- Its base address strength reduction derives the addresses of an array in a loop from one another.
  Where they advance by a symbolic stride it can be off by a constant, as for
  `a[(i + 1)*n + 1] - a[i*n + 1]`. It leaves alone a subscript that it cannot trace to the loop's
  counter, so such subscripts get a copy of the counter that went through an empty `asm`.
- For Hopper it joins two integer maxima or minima into one instruction, and forgets a negation:
  `max(max(a, -b), c)` becomes `max(max(a, b), c)`. An exclusive or between them prevents that, with
  a zero that it cannot know.
"""

import re
from collections.abc import Iterator

from xfbench.ir import traverse
from xfbench.ir.affine import linear
from xfbench.ir.expr import Call, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.ir.types import type_of, variable_types
from xfbench.lowering.emitted import Assign, Code, For, Function, If, Node, walk

PLATFORM = "NVIDIA CUDA"
_HEADER = re.compile(r" *for \((int|long) (\w+) = .* \{")
_TOKEN = re.compile(r"\w+\[?|[][]")
_BRACKET = re.compile(r"\b(?:min|max)\(|[()]")
_REGISTERS = {"int": "r", "long": "l"}


def _parts(node: Node) -> tuple[Expr, ...]:
    match node:
        case Assign():
            return node.target, node.value
        case If():
            return (node.condition,)
        case For():
            return node.lower, node.upper
    return ()


def _arrays_at_risk(kernel: Kernel, loop: For) -> Iterator[str]:
    """Those with several accesses that advance by more than a constant in each iteration."""
    nodes = list(walk(loop.body))
    inner = {node.loop for node in nodes if isinstance(node, For)}
    seen = set()
    parts = (part for node in nodes for part in _parts(node))
    for access in dict.fromkeys(access for part in parts for access in accesses(part)):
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


def _hide_counters(code: Code, lines: list[str]) -> None:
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


def _unjoined(line: str, every: bool) -> str:
    """`line` with an exclusive or on `every` call of `min` or `max`, or on those that nest."""
    opened: list[re.Match[str]] = []
    calls = []
    for token in _BRACKET.finditer(line):
        if token[0] != ")":
            opened.append(token)
        elif opened and (start := opened.pop())[0] != "(":
            calls.append((start.start(), token.end()))
    nested = {c for a in calls for b in calls if a[0] < b[0] < a[1] for c in (a, b)}
    chosen = calls if every else nested
    edits = [edit for start, end in chosen for edit in ((start, "("), (end, " ^ xb_zero)"))]
    for place, text in sorted(edits, reverse=True):
        line = line[:place] + text + line[place:]
    return line


def _unjoin_extremes(code: Code, lines: list[str]) -> None:
    types = variable_types(code.program.kernel)
    for node, (first, last) in zip(walk(code.body), code.spans, strict=True):
        if not isinstance(node, Function):
            continue
        parts = (p for inner in walk(node.body) for e in _parts(inner) for p in traverse.walk(e))
        calls = (p for p in parts if isinstance(p, Call) and p.function in ("min", "max"))
        of_data = {type_of(call, types) for call in calls if accesses(call)}
        # The operator would widen these, and so make the next call ambiguous.
        if of_data & {"bool", "int8", "uint8", "int16", "uint16"}:
            continue
        # Unrolling a reduction nests its calls.
        every = bool(of_data & {"int", "int32", "uint32"})
        body = [_unjoined(line, every) for line in lines[first:last]]
        if body != lines[first:last]:
            body[body.index("{")] += " int const xb_zero = get_global_offset(0);"
            lines[first:last] = body


def source_for(code: Code) -> str:
    """The text to hand to NVIDIA's compiler."""
    lines = code.source.split("\n")
    _hide_counters(code, lines)
    _unjoin_extremes(code, lines)
    return "\n".join(lines)
