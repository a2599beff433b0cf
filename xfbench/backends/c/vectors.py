"""A statement for all lanes of a loop at once, with the vector types of GCC and Clang."""

from dataclasses import dataclass, field, replace

from xfbench.backends.c import processor
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.scalars import Scalars, written_out
from xfbench.backends.cfamily.syntax import UNARY, Text, call, infix, prefix
from xfbench.ir.affine import linear, tidy
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    is_operation,
)
from xfbench.ir.operators import LOGICAL, RING
from xfbench.ir.traverse import accesses, children, free_variables, map_children, substitute, walk
from xfbench.ir.types import INDEX, DType
from xfbench.lowering.emitted import Assign, For, Function, expressions_in
from xfbench.lowering.emitted import walk as nodes_of

_WITH_HALVES = ({DType.FLOAT32, DType.FLOAT16}, {DType.FLOAT32, DType.BFLOAT16})
#: By the number of lanes, the extension of x86 that converts float16.
_X86 = {4: "__F16C__", 8: "__F16C__", 16: "__AVX512F__"}


def vector_type(helpers: Helpers, dtype: DType, width: int) -> str:
    """The name of a vector that may lie wherever its elements may. It is defined if need be."""
    name, size = f"xb_{dtype}x{width}", dtype.itemsize
    attributes = f"vector_size({size * width}), aligned({size}), may_alias"
    typedef = f"typedef {helpers.c_type(dtype)} {name} __attribute__(({attributes}));"
    helpers.definitions.setdefault(name, typedef)
    return name


def pieces(loop: For) -> list[range]:
    """The lanes of a vector loop, in vectors that fit the registers: GCC keeps others in memory.

    They stay together if one lane may read what another writes.
    """
    (statement,), lanes = loop.body, loop.values()
    assert isinstance(statement, Assign)
    target = statement.target
    reads = (*accesses(statement.value), *accesses(target)[1:])
    if any(read.name == target.name and (read != target or accesses(read)[1:]) for read in reads):
        return [lanes]
    parts = (part for part in (target, *walk(statement.value)) if _has_vectors(part.dtype))
    widest = max((p.dtype.itemsize for p in parts if loop.loop in free_variables(p)), default=1)
    length = processor.vector_bytes() // widest
    return [lanes[start : start + length] for start in range(0, len(lanes), length)]


def in_pieces(function: Function) -> set[str]:
    """The arrays of those vector loops that take several vectors."""
    loops = (n for n in nodes_of(function.body) if isinstance(n, For) and n.mode == "vector")
    exprs = expressions_in(loop for loop in loops if len(pieces(loop)) > 1)
    return {access.name for expr in exprs for access in accesses(expr)}


def vector_statement(scalars: Scalars, loop: For) -> str:
    """The lines for a vector loop."""
    (statement,), lines = loop.body, []
    assert isinstance(statement, Assign)
    for lanes in pieces(loop):
        vectors = _Vectors(scalars, loop.loop, lanes)
        last = vectors.assign(statement.target, statement.value)
        block = ["{", *(f"  {line}" for line in (*vectors.before, last)), "}"]
        lines += block if vectors.before else [last]
    return "\n".join(lines)


def _has_vectors(dtype: DType) -> bool:
    return dtype.is_float or (dtype.is_integer and dtype is not INDEX)


def _integers(dtype: DType, signed: bool) -> DType:
    return DType(f"{'' if signed else 'u'}int{8 * dtype.itemsize}")


@dataclass
class _Vectors:
    """Prints for the `lanes` of `loop`. What has no vector operation goes into lines `before`."""

    scalars: Scalars
    loop: str
    lanes: range
    before: list[str] = field(default_factory=list)

    def _type(self, dtype: DType) -> str:
        return vector_type(self.scalars.helpers, dtype, len(self.lanes))

    def _at(self, expr: Expr, lane: int) -> Expr:
        return tidy(substitute(expr, {self.loop: Const(lane)}), self.scalars.kernel.integers)

    def _whole(self, access: Access, const: str) -> Text | None:
        """The elements of all lanes as one vector variable, if they are contiguous."""
        if access.name in self.scalars.packed:
            return self.scalars.row(access)
        array = self.scalars.kernel.arrays[access.name]
        offset = array.offset(access.indices)
        if access.name in getattr(self.scalars, "nested", ()):
            # Rows may lie anywhere.
            *outer, offset = access.indices
            if any(self.loop in free_variables(index) for index in outer):
                return None
        terms = linear(offset, self.scalars.ranges).terms
        mentions = [atom for atom in terms if self.loop in free_variables(atom)]
        if mentions != [Var(self.loop)] or terms[Var(self.loop)] != 1:
            return None
        first = self.scalars.loose(self._at(access, self.lanes[0])).code
        return Text(f"*({self._type(access.dtype)}{const} *) &{first}", UNARY)

    def assign(self, target: Access, value: Expr) -> str:
        """The statement `target = value`."""
        if whole := self._whole(target, ""):
            op = "="
            is_update = isinstance(value, Binary) and value.op in RING and value.left == target
            if is_update and not target.dtype.is_signed:
                assert isinstance(value, Binary)
                op, value = f"{value.op}=", value.right
            return f"{whole.code} {op} {self._vector(value).code};"
        text = self._vector(value).code
        self.before.append(f"{self._type(target.dtype)} const xb_lanes = {text};")
        name, first = self.scalars.names[self.loop], self.lanes[0]
        lane = self.scalars.loose(tidy(Var(self.loop) - first, {self.loop})).code
        return f"{self._for(name)} {self.scalars.element(target).code} = xb_lanes[{lane}];"

    def _for(self, name: str) -> str:
        index = self.scalars.helpers.c_type(self.scalars.index)
        return f"for ({index} {name} = {self.lanes.start}; {name} < {self.lanes.stop}; ++{name})"

    def _function(self, purpose: str, dtype: DType, parameters: str, body: str) -> str:
        own = self._type(dtype)
        name = own.replace("xb_", f"xb_{purpose}_")
        text = f"static inline {own} {name}({parameters}) {{ {body} }}"
        self.scalars.helpers.definitions.setdefault(name, text)
        return name

    def _operand(self, expr: Expr) -> Text:
        """As `_vector`, but a float that all lanes share stays a scalar, which C spreads."""
        if expr.dtype.is_float and self.loop not in free_variables(expr):
            return self.scalars.exact(expr)
        return self._vector(expr)

    def _vector(self, expr: Expr) -> Text:
        expr = written_out(expr, costly=expr.dtype.is_integer)
        dtype = self.scalars.index if expr.dtype is INDEX else expr.dtype
        own, c_type = self._type(dtype), self.scalars.helpers.c_type(dtype)
        if self.loop not in free_variables(expr):
            body = f"return ({own}) {{{', '.join('a' * len(self.lanes))}}};"
            spread = self._function("spread", dtype, f"{c_type} a", body)
            return call(spread, self.scalars.exact(expr))
        if text := self._natural(expr, dtype):
            return text
        if isinstance(expr, Access):
            lanes = (self.scalars.exact(self._at(expr, lane)).code for lane in self.lanes)
            return Text(f"({own}) {{{', '.join(lanes)}}}", UNARY)
        # A compiler makes vectors of a loop more readily than of a list of values.
        counter = self.scalars.names[self.loop]
        lane = self.scalars.loose(tidy(Var(self.loop) - self.lanes[0], {self.loop})).code
        names = dict(self.scalars.names)
        expr = self._widened_ahead(expr, lane, names)
        name = f"xb_lanes{len(self.before) // 3}"
        value = replace(self.scalars, names=names).loose(expr).code
        self.before += [
            f"{c_type} {name}[{len(self.lanes)}];",
            "#pragma omp simd",
            f"{self._for(counter)} {name}[{lane}] = {value};",
        ]
        return Text(f"*({own} *) {name}", UNARY)

    def _widened_ahead(self, expr: Expr, lane: str, names: dict[str, str]) -> Expr:
        """`expr` with its sure reads of 16-bit floats in arrays of float32, added to `names`.

        GCC makes no vectors of a loop that converts one.
        """
        if isinstance(expr, Select | Access) or is_operation(expr, *LOGICAL):
            return expr
        if not (isinstance(expr, Cast) and {expr.dtype, expr.operand.dtype} in _WITH_HALVES):
            return map_children(expr, lambda part: self._widened_ahead(part, lane, names))
        if expr.dtype.is_half or self.loop not in free_variables(expr):
            return expr
        vector, name = self._vector(expr).code, f"xb_wide{len(self.before)}"
        own = self._type(expr.dtype)
        self.before.append(f"float {name}[{len(self.lanes)}]; *({own} *) {name} = {vector};")
        names[f"#{name}"] = f"{name}[{lane}]"
        return Var(f"#{name}", expr.dtype)

    def _as(self, dtype: DType, vector: Text) -> Text:
        return Text(f"({self._type(dtype)}) {vector.within(UNARY)}", UNARY)

    def _unsigned(self, expr: Expr) -> Text:
        """`expr` in the unsigned twin of its type, where overflow is defined."""
        if not (is_operation(expr, *RING) and self.loop in free_variables(expr)):
            return self._as(_integers(expr.dtype, False), self._vector(expr))
        texts = [self._unsigned(operand) for operand in children(expr)]
        return infix(expr.op, *texts) if isinstance(expr, Binary) else prefix("-", texts[0])

    def _natural(self, expr: Expr, dtype: DType) -> Text | None:
        """`expr` through vector operations, or None if it must be put together lane by lane."""
        if not _has_vectors(expr.dtype):
            return None
        if dtype.is_signed and is_operation(expr, *RING):
            return self._as(dtype, self._unsigned(expr))
        match expr:
            case Access():
                return self._whole(expr, " const")
            case Cast(_, operand) if {dtype, operand.dtype} in _WITH_HALVES:
                return call(self._conversion(operand.dtype, dtype), self._vector(operand))
            case Cast(_, operand) if dtype.is_half or operand.dtype.is_half:
                return None
            case Cast(_, operand) if _has_vectors(operand.dtype):
                text = self._vector(operand)
                converted = call("__builtin_convertvector", text, Text(self._type(dtype)))
                return text if operand.dtype is dtype else converted
            case Select(condition) if self.loop not in free_variables(condition):
                branches = map(self._vector, children(expr)[1:])
                parts = (text.within(1) for text in (self.scalars.value(condition), *branches))
                return Text("{} ? {} : {}".format(*parts), 0)
            case Unary("~") | Binary("&" | "|" | "^") if dtype.is_float:
                return None  # For a lane to be refused.
            case Unary("-" | "~" as op, operand):
                return prefix(op, self._vector(operand))
            case Binary("+" | "-" | "*" | "/" | "&" | "|" | "^" as op, left, right):
                return infix(op, self._operand(left), self._operand(right))
            case Call("min" | "max" as function, args):
                return call(self._extremum(function, dtype), *map(self._vector, args))
        return None

    def _conversion(self, source: DType, dtype: DType) -> str:
        """A function between float32 and a 16-bit float. GCC itself would convert lane by lane."""
        own, bits, short = map(self._type, (dtype, DType.UINT32, DType.UINT16))
        name, width = f"xb_{source}_to_{dtype}x{len(self.lanes)}", len(self.lanes)
        head = f"static inline {own} {name}({self._type(source)} a)"
        bodies = [f"return __builtin_convertvector(a, {own});"]
        if source is DType.BFLOAT16:
            bodies = [f"return ({own}) (__builtin_convertvector(a, {bits}) << 16);"]
        elif dtype is DType.BFLOAT16:
            nearest = "(b + 0x7fff + (b >> 16 & 1)) >> 16"
            bodies = [
                f"{bits} b = ({bits}) a, nan = ({bits}) (a != a);"
                f" return __builtin_convertvector((~nan & {nearest}) | (nan & 0x7fc0), {own});"
            ]
        elif width in _X86 and dtype.is_half:
            code = '__asm__("vcvtps2ph $0, %1, %0" : "=x"(b) : "x"(a));'
            bodies.insert(0, f"{short} b; {code} return ({own}) b;")
        elif width in _X86:
            code = f'__asm__("vcvtph2ps %1, %0" : "=x"(b) : "x"(({short}) a));'
            bodies.insert(0, f"{own} b; {code} return b;")
        lines = [f"{head} {{ {body} }}" for body in bodies]
        if len(lines) > 1:
            lines = [f"#ifdef {_X86[width]}", lines[0], "#else", lines[1], "#endif"]
        self.scalars.helpers.define(name, lines)
        return name

    def _extremum(self, function: str, dtype: DType) -> str:
        own, bits = self._type(dtype), self._type(_integers(dtype, True))
        test = f"(b {'<' if function == 'min' else '>'} a){' | (a != a)' * dtype.is_float}"
        choice = f"(m & ({bits}) b) | (~m & ({bits}) a)"
        body = f"{bits} m = ({bits}) ({test}); return ({own}) ({choice});"
        return self._function(function, dtype, f"{own} a, {own} b", body)
