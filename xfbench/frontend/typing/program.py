"""A kernel as it was written, from which step 0 is made for any types of its arguments."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import takewhile

from xfbench import limits
from xfbench.frontend.typing.like_loopy import Computed, Inferred, with_whole_quotients
from xfbench.frontend.typing.promotion import (
    LITERALS,
    WEAK,
    Kind,
    Promotion,
    Weak,
    promote,
    stored,
)
from xfbench.frontend.typing.rules import Instances, RuleConverter
from xfbench.ir.affine import is_affine_condition, slack
from xfbench.ir.expr import (
    Access,
    Binary,
    Cast,
    Const,
    Constraint,
    Expr,
    Reduce,
    RuleCall,
    Var,
    is_operation,
)
from xfbench.ir.kernel import Kernel, Stated, Typing
from xfbench.ir.operators import BITWISE
from xfbench.ir.rules import rename_rules, rules_used, without_rules
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import accesses, children, contains, free_variables, substitute, walk
from xfbench.ir.types import BOOL, INDEX, DType, Number


def _names(expr: Expr) -> set[str]:
    return {node.name for node in walk(expr) if isinstance(node, Access | Var)}


def _tests(condition: Expr) -> list[Expr]:
    """The comparisons that `and` and `or` join."""
    if is_operation(condition, "and", "or"):
        return [test for part in children(condition) for test in _tests(part)]
    return [condition] if isinstance(condition, Binary) else []


def _operands(expr: Expr) -> list[str]:
    """The arrays that `expr` reads outside its indices."""
    if isinstance(expr, Access):
        return [expr.name]
    parts = (expr.body,) if isinstance(expr, Reduce) else children(expr)
    return [name for part in parts for name in _operands(part)]


@dataclass(frozen=True, eq=False)
class Untyped:
    """`program` has no types in it, and no conversions but those that were written.

    `tests` has, by statement, how many of its last constraints are from `if`s, and not bounds.
    """

    program: Kernel
    tests: Mapping[str, int] = field(default_factory=dict)
    like_loopy: bool = False
    #: The loops and sizes of which loopy stores a value in 64 bits.
    wide: frozenset[str] = frozenset()

    def _promotion(self, types: Mapping[str, Kind]) -> Promotion:
        return Inferred(types, self.wide) if self.like_loopy else Promotion(types)

    @cached_property
    def statements(self) -> tuple[Assignment, ...]:
        """The assignments, without rules."""
        return without_rules(self.program).assignments

    def kernel(self, stated: Stated) -> Kernel:
        """Step 0. Types that are not `stated` hold until others are given."""
        types = self.infer(stated, {})
        return replace(self.typed(types), typing=Typing(self, stated, types))

    @limits.deep_stack()
    def infer(self, stated: Stated, data: Stated) -> dict[str, DType]:
        """The type of every array and scalar. Those of `data` are widened to hold fractions."""
        given = {**data, **stated}
        fixed = {name: dtype for name, dtype in given.items() if isinstance(dtype, DType)}
        numbers = {name: n for name, n in given.items() if not isinstance(n, DType)}
        if numbers:
            # Here they are weak, or what is computed from one would widen it in turn.
            types = self._complete(fixed, {n: LITERALS[type(v)] for n, v in numbers.items()})
            fixed |= {name: self._number_type(name, n, types) for name, n in numbers.items()}
        types = self._complete(fixed)
        kind, widened = self._promotion(types), dict[str, DType]()
        for statement in self.statements if data else ():
            name, value = statement.target.name, stored(kind(statement.value))
            if name in data and name not in stated and _rank(value) > _rank(types[name]):
                widened[name] = stored(promote(widened.get(name, types[name]), value))
        return self._complete(fixed | widened) if widened else types

    def _complete(
        self, fixed: Mapping[str, DType], numbers: Mapping[str, Kind] | None = None
    ) -> dict[str, DType]:
        """The promoted types, but that only arguments and copies are taken to have 16 bits.

        A float32 scalar does not widen those, since it meets them in float32 anyway.
        """
        types = self._promoted(fixed, numbers)
        if not any(dtype.is_half for dtype in types.values()):
            return types
        singles = (name for name in self.program.scalars if types[name] is DType.FLOAT32)
        narrow = self._promoted(fixed, {**dict.fromkeys(singles, Weak.FLOAT), **(numbers or {})})
        types |= {name: dtype for name, dtype in narrow.items() if dtype.is_half}
        arrays = self.program.arrays
        writers = [s for s in self.statements if arrays[s.target.name].temporary]
        writers = [s for s in writers if s.target.name not in fixed]
        while computed := [s.target.name for s in writers if _would_round(s, types)]:
            types |= dict.fromkeys(computed, DType.FLOAT32)
        return types

    def _promoted(
        self, fixed: Mapping[str, DType], numbers: Mapping[str, Kind] | None
    ) -> dict[str, DType]:
        """An input that nobody typed is float64, or int32 where it must be whole.

        What is written gets the common type of the values written to it.
        """
        arrays, whole = self.program.arrays, self._must_be_whole
        written = {statement.target.name for statement in self.statements}
        types: dict[str, Kind] = {
            name: BOOL if name in written else DType.INT32 if name in whole else DType.FLOAT64
            for name in (*self.program.scalars, *arrays)
        }
        types |= {name: dtype for name, dtype in fixed.items() if name in types}
        types |= numbers or {}
        writers = [s for s in self.statements if s.target.name not in fixed]
        # An input is a number, unless a truth value is written to it.
        kind = Promotion({name: fixed.get(name, INDEX) for name in types})
        inferred = dict.fromkeys(s.target.name for s in writers)
        truths = {s.target.name for s in writers if kind(s.value) is BOOL}
        types |= {n: INDEX for n in inferred if arrays[n].is_input and n not in truths}
        # Types only widen, so this ends. They stay weak until the end: `s = 0` says nothing of `s`.
        while inferred:
            before = dict(types)
            for statement in writers:
                name, kind = statement.target.name, self._promotion(types)
                types[name] = kind.join(types[name], kind(statement.value))
            if types == before:
                # Inputs settle first, so that a copy of one follows it and not the reverse.
                by_role = sorted(inferred, key=lambda name: not arrays[name].is_input)
                weak = next((name for name in by_role if types[name] in WEAK), None)
                if weak is None:
                    break
                is_given = arrays[weak].is_input and weak not in whole
                types[weak] = stored(promote(types[weak], Weak.FLOAT) if is_given else types[weak])
        return {name: fixed.get(name, stored(kind)) for name, kind in types.items()}

    @cached_property
    def _must_be_whole(self) -> set[str]:
        """The arrays and scalars whose values end up in an index, a bound or a mask."""
        places: list[Expr] = []
        for s in self.statements:
            places += [index for access in (s.target, *s.reads) for index in access.indices]
            places += filter(self._is_bitwise, walk(s.value))
            places += [
                read
                for c in s.constraints
                for test in _tests(c.expr)
                if any(not accesses(e) and free_variables(e) & {*s.nest} for e in children(test))
                for read in accesses(test)
            ]
        names = {name for place in places for name in self._sources(place)}
        for statement in reversed(self.statements):
            if statement.target.name in names:
                names |= self._sources(statement.value)
        return names

    def _sources(self, expr: Expr) -> set[str]:
        """The arrays and scalars whose type that of `expr` follows."""
        if isinstance(expr, Access | Var):
            return {expr.name}
        if isinstance(expr, Cast) or Promotion({})(expr) is BOOL:
            return set()
        return {name for child in children(expr) for name in self._sources(child)}

    @staticmethod
    def _is_bitwise(node: Expr) -> bool:
        return is_operation(node, *BITWISE, "~")

    def _number_type(self, name: str, number: Number, types: Mapping[str, DType]) -> DType:
        """A number of Python's has the precision of the arrays that it meets, as a literal has.

        An integer among integers stays weak, unless one of those cannot hold it.
        """
        uses = [e for s in self.statements for e in s.expressions if name in _names(e)]
        nodes = [node for use in uses for node in walk(use)]
        counted = any(
            name in _names(n) for n in nodes if isinstance(n, Access) or self._is_bitwise(n)
        )
        own = LITERALS[type(number)]
        met = [] if own is BOOL or counted else [types[a] for use in uses for a in _operands(use)]
        dtype = stored(reduce(promote, met, own)).arithmetic
        if own is INDEX and dtype.is_inexact and not any(other.is_inexact for other in met):
            dtype = DType.INT64  # uint64 and a signed type promote to a float.
        if not isinstance(number, int) or not dtype.is_integer:
            return dtype if own is Weak.COMPLEX else dtype.real
        integers = [DType.INT32, *(other for other in met if other.is_integer)]
        if all(other.number(number) == number for other in integers):
            return dtype if counted else INDEX
        is_wide = dtype.itemsize >= 4 and dtype.number(number) == number
        return dtype if is_wide else DType.INT64 if number < 2**63 else DType.UINT64

    @limits.deep_stack()
    def typed(self, types: Mapping[str, DType]) -> Kernel:
        """The program with these types, and with every conversion written out."""
        naturals = self._naturals() if self.like_loopy or DType.UINT64 in types.values() else ()
        program, instances = self.program, Instances(self.program.rules, types, naturals)
        if self.like_loopy:
            instances.promotion = Computed(types)
        converter = RuleConverter(instances)
        statements = [self._statement(s, converter) for s in program.statements]
        kernel = replace(
            program,
            statements=tuple(statements),
            arrays={name: replace(a, dtype=types[name]) for name, a in program.arrays.items()},
            scalars={name: types[name].stored for name in program.scalars},
        )
        if not program.rules:
            return kernel
        exprs = [expr for statement in statements for expr in statement.expressions]
        written = (e for statement in program.statements for e in statement.expressions)
        unused = set(program.rules).difference(*(rules_used(e, program.rules) for e in written))
        for rule in (rule for name, rule in program.rules.items() if name in unused):
            exprs.append(converter.value(RuleCall(rule.name, tuple(map(Var, rule.parameters)))))
        made = {key: rule for rule, key in instances.made.items()}
        used: Collection[str] = {name for expr in exprs for name in rules_used(expr, made)}
        rules = instances.named(used, program.names())
        kernel = replace(kernel, rules=rules)
        return rename_rules(kernel, {key: rule.name for key, rule in rules.items()})

    def _naturals(self) -> set[str]:
        """The loops and sizes that are nowhere negative, where that is plain to see."""
        scopes = [(self.program.sizes, self.program.assumptions)]
        scopes += [(s.loops, s.domain) for s in self.statements]
        scopes += [(r.loops, r.domain) for s in self.statements for r in s.reductions]
        signed = set[str]()
        for names, domain in scopes:
            forms = filter(None, (slack(constraint.expr) for constraint in domain))
            floors = [form.terms for form in forms if form.constant <= 0]
            signed.update(name for name in names if {Var(name): 1} not in floors)
        return {name for names, _ in scopes for name in names} - signed

    def _statement(self, statement: Statement, converter: RuleConverter) -> Statement:
        bounds = len(statement.domain) - self.tests.get(statement.id, 0)
        domain = tuple(
            Constraint(converter.bound(c) if number < bounds else converter.value(c, BOOL))
            for number, c in enumerate(statement.conditions)
        )
        if statement.kind != "assign":
            return replace(statement, domain=domain)
        target = converter.value(statement.target)
        assert isinstance(target, Access)
        value = statement.value
        if self.like_loopy:
            kind = Computed(converter.types, target.dtype)
            converter = RuleConverter(converter.instances, promotion=kind)
            if target.dtype.is_integer and contains(plain := converter.plain(value), "/"):
                divided = with_whole_quotients(plain, kind, converter.naturals)
                value = value if divided == plain else divided
        value = converter.value(value, target.dtype)
        return replace(statement, domain=domain, target=target, value=value)


def with_values(program: Kernel, kernel: Kernel) -> Kernel:
    """The untyped `program` of `kernel` without its rules, and with what steps have fixed."""
    program, types = without_rules(program), kernel.typing.types if kernel.typing else {}
    fixed = {name: Const(value) for name, value in kernel.fixed.items()}
    values = {n: c if types.get(n, INDEX) is INDEX else Cast(types[n], c) for n, c in fixed.items()}
    program = program.with_fixed({n: v for n, v in kernel.fixed.items() if n in program.sizes})
    scalars = {name: dtype for name, dtype in program.scalars.items() if name not in fixed}
    return replace(program.map_exprs(lambda expr: substitute(expr, values)), scalars=scalars)


def untyped(kernel: Kernel) -> Untyped | None:
    """An original without rules, to be typed as part of another. None if that is not possible.

    Where the types are final, the conversions that it holds serve as written ones.
    """
    source = kernel.typing and kernel.typing.source
    if type(source) is Untyped:
        return replace(source, program=with_values(source.program, kernel))
    if not all(map(kernel.stated_type, kernel.types)):
        return None
    program, tests = without_rules(kernel), {}
    for statement in program.statements:
        bounds = takewhile(lambda c: is_affine_condition(c, kernel.integers), statement.conditions)
        tests[statement.id] = len(statement.domain) - len(list(bounds))
    return Untyped(program, tests)


def _would_round(statement: Assignment, types: Mapping[str, DType]) -> bool:
    """Whether it stores in 16 bits what does not have those already."""
    dtype, value = types[statement.target.name], statement.value
    is_copy = isinstance(value, Access | Var | Cast) and Promotion(types)(value) is dtype
    return dtype.is_half and not is_copy


def _rank(dtype: DType) -> int:
    """Truth values, integers, floats and complex numbers, in that order."""
    return dtype.is_integer + 2 * dtype.is_float + 3 * dtype.is_complex
