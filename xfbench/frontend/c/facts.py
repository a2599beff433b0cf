"""What is known of the loops and sizes at a point of the program."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, simplify
from xfbench.ir.expr import Binary, Call, Cast, Expr, Select, compare, negated, operands
from xfbench.ir.traverse import free_variables, variable_names
from xfbench.poly import sets


class Facts:
    """Conditions that hold here.

    Attributes:
        sizes: The parameters that are sizes.
        integers: Those, and the loops.
        assumed: What the reading of the program rests on. The kernel gets them as assumptions.
    """

    def __init__(self, sizes: Collection[str], given: Sequence[Expr]) -> None:
        self.sizes, self.integers = set(sizes), set(sizes)
        self.conditions = list(given)
        self.assumed: list[Expr] = []

    @contextmanager
    def given(self, *conditions: Expr) -> Iterator[None]:
        """Inside, these hold too."""
        count = len(self.conditions)
        self.conditions += [part for c in conditions for part in operands(c, "and")]
        yield
        del self.conditions[count:]

    def _possible(self, condition: Expr, given: Sequence[Expr] | None = None) -> bool:
        known = (*(self.conditions if given is None else given), *self.assumed)
        affine = [*(c for c in known if is_affine_condition(c, self.integers)), condition]
        return not sets.make_set(variable_names(*affine), affine, ()).empty

    def hold(self, condition: Expr) -> bool:
        """Whether `condition` is sure to hold."""
        is_plain = is_affine_condition(condition, self.integers)
        return is_plain and not self._possible(negated(condition))

    def may_fail(self, condition: Expr, given: Sequence[Expr]) -> bool:
        """Whether an affine `condition` is false at some loops and sizes that are `given`."""
        is_plain = is_affine_condition(condition, self.integers)
        return is_plain and self._possible(negated(condition), given)

    def never_negative(self, expr: Expr) -> bool:
        """Whether an integer that does not overflow is sure to be at least 0."""
        if is_affine(expr, self.integers):
            number = integer_value(simplify(expr))
            return self.hold(compare(expr, ">=", 0)) if number is None else number >= 0
        match expr:
            case Binary("+" | "*" | "//" | "|" | "^", a, b) | Select(_, a, b) | Call("min", (a, b)):
                return self.never_negative(a) and self.never_negative(b)
            case Binary("&", a, b) | Call("max", (a, b)):
                return self.never_negative(a) or self.never_negative(b)
            case Binary("%", _, a) | Binary("<<" | ">>", a, _):
                return self.never_negative(a)
            case Cast(dtype):
                return dtype.is_integer and not dtype.is_signed and dtype.itemsize < 4
        return False

    def require(self, condition: Expr) -> bool:
        """Whether `condition` holds, if need be as a new assumption about the sizes."""
        if self.hold(condition):
            return True
        if not is_affine_condition(condition, self.sizes) or not free_variables(condition):
            return False
        if possible := self._possible(condition):
            self.assumed.append(condition)
        return possible
