"""`for` loops. One that runs backwards is mirrored, as the step `reverse` does it."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pycparser import c_ast

from xfbench import limits
from xfbench.frontend.c.arithmetic import constant, is_unsigned, promoted
from xfbench.frontend.c.effects import Effects, assigned, called, has_effects
from xfbench.frontend.c.induction import Advance, amount
from xfbench.frontend.c.parsing import Node, mentioned
from xfbench.frontend.c.statements import Exits, Statements
from xfbench.frontend.c.values import INT, LONG, CType, Operand, Pointer, Value, Variable
from xfbench.frontend.typing.promotion import is_whole
from xfbench.ir.affine import integer_value, is_affine, linear, simplify, slack
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Select,
    Var,
    all_of,
    compare,
    extremum,
    in_range,
    is_operation,
    operands,
)
from xfbench.ir.kernel import fresh_name
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import (
    accesses,
    children,
    contains,
    free_variables,
    map_children,
    substitute,
    walk,
)
from xfbench.ir.types import INDEX, DType

_UNROLLED = 64
_ITERATION = Exits(iteration=True)


class Loops(Statements):
    """Reads loops too."""

    def loop_name(self, name: str) -> str:
        """`name`, unless an open loop or anything but a loop has it."""
        others = self.taken - self.built.loops | set(self.built.open_loops)
        self.taken.add(name := fresh_name(name, others))
        self.built.loops.add(name)
        self.facts.integers.add(name)
        return name

    @contextmanager
    def counting(self, name: str, start: Expr, stop: Expr, step: int = 1) -> Iterator[Var]:
        """A loop with a name like `name`, over `range(start, stop, step)`."""
        loop = Var(self.loop_name(name))
        limits.enforce(
            "The depth of a loop nest", len(self.built.open_loops) + 1, limits.LOOP_DEPTH
        )
        strides = [compare(simplify(loop - start) % step, "==", 0)] if step > 1 else []
        with (
            self.built.loop(loop.name, start, stop, *strides),
            self.facts.given(*in_range(loop, start, stop), *strides),
        ):
            yield loop

    def fill_with_zeros(self, name: str, ctype: CType, node: Node) -> None:
        with ExitStack() as nest:
            loops = [
                nest.enter_context(self.counting(f"{name}_i", ZERO, axis or ZERO))
                for axis in ctype.axes
            ]
            self.store(Access(name, tuple(loops)), constant(0, INT), node)

    def loop(self, node: Node) -> None:
        node = _without_countdown(node)
        self.statement(node.init, Exits())
        steps = node.next.exprs if isinstance(node.next, c_ast.ExprList) else [node.next]
        tested = mentioned(node.cond)
        own = [step for step in steps if assigned(step) & tested]
        if not own or len(assigned(own[0])) != 1 or has_effects(node.cond):
            message = "A loop must test a counter, and change it in the last part of its `for`."
            raise self.unit.error(node, message)
        (name,) = assigned(own[0])
        counter = self.variable(c_ast.ID(name, own[0].coord))
        if counter.ctype.axes or not counter.ctype.dtype.is_integer:
            what = "a pointer" if counter.ctype.axes else "a floating-point number"
            raise self.unit.error(
                node, f"A loop over {what} cannot be read. Count with an integer."
            )
        others = [other for other in steps if other is not own[0]]
        if (step := amount(own[0], name)) is None:
            self._unroll(node)
        elif name in mentioned(*others):
            raise self.unit.error(node.next, f"Only one of these steps may use {name!r}.")
        else:
            self._count(node, counter, step, others)

    def _unroll(self, node: Node) -> None:
        """A loop such as `for (s = 32; s > 0; s /= 2)`, whose counter is always a constant."""
        for _ in range(_UNROLLED + 1):
            if not isinstance(test := self.condition(node.cond), Const):
                break
            if not test.value:
                return
            self.statement(node.stmt, _ITERATION)
            self.perform(node.next)
        raise self.unit.error(
            node,
            "A loop whose counter is not stepped by adding must have constant ends, and at most "
            f"{_UNROLLED} iterations.",
        )

    def _count(
        self, node: Node, counter: Variable, amount: tuple[int, Node], others: list[Node]
    ) -> None:
        effects, dtype = self.effects(node.stmt, *others), counter.ctype.dtype
        start = self._start(node, counter, effects)
        moving = self._moving(node, counter, others, effects)
        effects.forget()
        sign, step = self._step(amount, counter)
        if integer_value(step) is None or not is_affine(start, self.facts.integers):
            moving = {}

        def advance(value: Expr) -> None:
            """Give the moving variables what they hold when the counter has this value."""
            done = simplify(sign * (value - start) // step)
            for variable, (first, each) in moving.items():
                variable.known = _advanced(first, done * each)

        loop = Var(self.loop_name(counter.name))
        counter.known = Value(loop, promoted(dtype))
        advance(loop)
        end, tests = self._end(node, loop, start, sign, step, effects, dtype)
        low, stop = (start, end) if sign > 0 else (end, simplify(start + 1))
        self._require_no_wrap(node, dtype, sign, step, low, stop)
        stride = integer_value(step) if is_affine(low, self.facts.integers) else None
        for end in filter(self.reads.stray, (low, stop, *tests)):
            self.kept(Value(end, LONG), "end", node)
        first, last = self._guarded_end(low), self._guarded_end(stop)
        fixed, counter.fixed = counter.fixed, "it is the counter of a loop that is running"
        with ExitStack() as nest:
            for test in tests:
                nest.enter_context(self.where(test))
            loop = nest.enter_context(self.counting(counter.name, first, last, stride or 1))
            if stride is None and step != ONE:
                nest.enter_context(self.where(compare(simplify(loop - low) % step, "==", 0)))
            value = loop if sign > 0 else simplify(start + low - loop)
            counter.known = self._typed(value, promoted(dtype))
            advance(value)
            self.statement(node.stmt, _ITERATION)
            for other in others:
                self.perform(other)
        counter.fixed, counter.known = fixed, None
        effects.forget()
        length = simplify(stop - low)
        length = length if self.facts.never_negative(length) else extremum("max", [length, ZERO])
        length = length if step == ONE else (length + step - 1) // step * step
        length = Select(all_of(tests), length, ZERO) if tests else length
        final = start + length if sign > 0 else start - length
        if is_affine(final, self.facts.integers):
            advance(final)
        if counter.name not in self.scope.maps[0]:
            self.write(counter, self._typed(final, promoted(dtype)), node)

    def _typed(self, expr: Expr, dtype: DType) -> Value:
        return Value(expr if self.math.kind(expr) in (INDEX, dtype) else Cast(dtype, expr), dtype)

    def _moving(
        self, node: Node, counter: Variable, others: list[Node], effects: Effects
    ) -> dict[Variable, tuple[Operand, Expr]]:
        """The other variables that count too, each with its first value and its step."""

        def natural(part: Node) -> Expr | None:
            value = self.expression(part)
            if not (isinstance(value, Value) and self.math.is_weak(value)):
                return None
            return value.expr if self.facts.never_negative(value.expr) else None

        advance, found = Advance([node.stmt, *others], counter.name, natural), {}
        shared = assigned(*called([node], self.helpers))
        for variable in effects.variables:
            first, name = variable.known, variable.name
            is_own = variable is self.scope[name] and variable is not counter and name not in shared
            is_wide = isinstance(first, Pointer) or variable.ctype.dtype.itemsize >= 4
            is_plain = type(first) in (Value, Pointer) and is_own and is_wide and not variable.fixed
            if first and is_plain and (each := advance.of(name)):
                found[variable] = first, each
        return found

    def _start(self, node: Node, counter: Variable, effects: Effects) -> Expr:
        """The first value of the counter. Data is read again in place, if that stays the same."""
        if counter.fixed:
            raise self.unit.error(node, f"{counter.name!r} cannot be assigned: {counter.fixed}.")
        value = self.read(counter, node)
        assert isinstance(value, Value)
        last = self.built.statements[-1] if self.built.statements else None
        if counter.known is None and last and last.kind == "assign" and last.target == value.expr:
            is_set_here = counter.name in (*assigned(node.init), *self.scope.maps[0])
            kind = self.math.kind(last.value)
            fits = isinstance(kind, DType) and value.dtype.holds(kind)
            is_steady = not effects.change(last.value) and value.expr not in accesses(last.value)
            if is_set_here and fits and is_steady:
                value = Value(last.value, value.dtype)
        if value.expr == counter.storage:
            value = self.kept(value, f"{counter.name}_start", node)
        self.math.assuming = True
        start = self._as_end(self.math.exact(value).expr)
        self.math.assuming = False
        return start

    def _step(self, amount: tuple[int, Node], counter: Variable) -> tuple[int, Expr]:
        sign, node = amount
        if node is None:
            return sign, ONE
        if has_effects(node) or counter.name in mentioned(node):
            raise self.unit.error(node, "The step of a loop must stay the same while it runs.")
        value = self.integer(node)
        if (number := integer_value(simplify(value.expr))) is not None and number:
            return sign * (1 if number > 0 else -1), Const(abs(number))
        factors = operands(value.expr, "*")
        if not all(self.facts.require(compare(factor, ">=", 1)) for factor in factors):
            raise self.unit.error(node, "The step of a loop must be a constant or a positive size.")
        return sign, value.expr

    def _end(
        self,
        node: Node,
        loop: Var,
        start: Expr,
        sign: int,
        step: Expr,
        effects: Effects,
        dtype: DType,
    ) -> tuple[Expr, list[Expr]]:
        """The stop of a rising loop or the least value of a falling one, and any other tests."""
        count = len(self.built.statements)
        known = [compare(loop, ">=", start)] if sign > 0 else [compare(loop, "<=", start)]
        known += [compare(loop, ">=", 0)] * is_unsigned(dtype)
        self.math.assuming = True
        with self.facts.given(*known):
            condition = self.condition(node.cond)
        if sign > 0 and _converts(condition, loop):
            # Compared as unsigned, a counter that starts below 0 is past its end at once.
            with self.facts.given(*known, compare(loop, ">=", 0)):
                condition = Binary("and", compare(start, ">=", 0), self.condition(node.cond))
        self.math.assuming = False
        if len(self.built.statements) > count or effects.change(condition):
            raise self.unit.error(node.cond, "The loop may change its own bound while it runs.")
        parts = operands(condition, "and")
        tests = [part for part in parts if loop.name not in free_variables(part)]
        ends = [self._limit(p, loop, start, sign, step, node) for p in parts if p not in tests]
        if not ends:
            raise self.unit.error(node.cond, "This condition does not end the loop.")
        return extremum("min" if sign > 0 else "max", ends), tests

    def _limit(self, part: Expr, loop: Var, start: Expr, sign: int, step: Expr, node: Node) -> Expr:
        is_unequal = isinstance(part, Binary) and part.op == "!="
        form, data = None, dict[str, Expr]()

        def hidden(expr: Expr) -> Expr:
            """Data becomes a variable, so that the rest can be rearranged."""
            if self.math.kind(expr) is INDEX and not contains(expr, Access, Cast):
                return expr
            if loop.name in free_variables(expr):
                return map_children(expr, hidden) if is_operation(expr, "+", "-", "*") else expr
            data[name := f"#{len(data)}"] = self._as_end(expr)
            return Var(name)

        is_comparison = is_operation(part, *COMPARISONS)
        if is_comparison and all(is_whole(self.math.kind(side)) for side in children(part)):
            part = map_children(part, hidden)
            assert isinstance(part, Binary)
            rises = linear(part.left - part.right).terms.get(loop, 0) * sign > 0
            form = slack(compare(part.left, "<>"[not rises], part.right) if is_unequal else part)
        factor = form.terms.pop(loop, 0) if form else 0
        if form is None or factor * sign >= 0 or loop.name in free_variables(form.expr()):
            raise self.unit.error(
                node.cond,
                f"This condition is no bound that {loop.name!r} "
                f"{'rises' if sign > 0 else 'falls'} to, such as `i < n` or `i >= 0`.",
            )
        rest = form.expr()
        end = simplify(rest // -factor + 1 if sign > 0 else -(rest // factor))
        end = substitute(end, data)
        if is_unequal:
            gap = simplify(end - start if sign > 0 else start + 1 - end)
            meets = abs(factor) == 1 and self.facts.require(compare(gap, ">=", 0))
            if not meets or (step != ONE and not self.facts.require(compare(gap % step, "==", 0))):
                message = "The counter may pass this end without meeting it. Use `<` or `>`."
                raise self.unit.error(node.cond, message)
        return end

    def _require_no_wrap(
        self, node: Node, dtype: DType, sign: int, step: Expr, low: Expr, stop: Expr
    ) -> None:
        """Refuse a narrow or unsigned counter that may wrap round before it meets its end."""
        least, greatest = dtype.range
        safe = True
        if sign < 0 and (is_unsigned(dtype) or dtype.itemsize < 4):
            with self.facts.given(compare(low, "<", stop)):
                safe = self.facts.hold(compare(low - step, ">=", least))
        elif dtype.itemsize < 4:
            safe = self.facts.require(compare(simplify(stop + step - 1), "<=", greatest))
        if not safe:
            message = f"The counter is a {dtype}, and may wrap round before the loop ends."
            raise self.unit.error(node.cond, message)

    def _as_end(self, expr: Expr) -> Expr:
        """An end in a type that stays an integer when it meets any other."""
        return Cast(LONG, expr) if self.math.kind(expr) is DType.UINT64 else expr

    def _guarded_end(self, end: Expr) -> Expr:
        """Bounds come before the tests of `if`s, so one that reads memory repeats those tests."""
        if accesses(end) and self.conditions:
            return Select(all_of(self.conditions), end, ZERO)
        return end


def _advanced(first: Operand, by: Expr) -> Operand:
    if isinstance(first, Pointer):
        return replace(first, offset=simplify(first.offset + by))
    return replace(first, expr=simplify(first.expr + by))


def _converts(condition: Expr, loop: Var) -> bool:
    casts = (node for node in walk(condition) if isinstance(node, Cast))
    return any(is_unsigned(cast.dtype) and cast.operand == loop for cast in casts)


def _without_countdown(node: Node) -> Node:
    """`for (T i = n; i-- > 0;) S` as `for (T i = n; i != 0; i--) { T i = i - 1; S }`."""
    test, declared = node.cond, getattr(node.init, "decls", [])
    is_compared = getattr(test, "op", "") in (">", "!=") and getattr(test.right, "value", "") == "0"
    step = test.left if is_compared else test
    if node.next is not None or getattr(step, "op", "") != "p--" or len(declared) != 1:
        return node
    if assigned(step) != {declared[0].name} or declared[0].name in assigned(node.stmt):
        return node
    inner, at = copy.copy(declared[0]), test.coord
    inner.init = c_ast.BinaryOp("-", step.expr, c_ast.Constant("int", "1", at), at)
    test = c_ast.BinaryOp(
        test.op if is_compared else "!=", step.expr, c_ast.Constant("int", "0", at), at
    )
    return c_ast.For(node.init, test, step, c_ast.Compound([inner, node.stmt], at), node.coord)
