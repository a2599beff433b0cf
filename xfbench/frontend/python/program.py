"""The kernel so far: its names, its arrays, and statements on whole arrays."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from xfbench import limits
from xfbench.frontend.python.facts import Facts
from xfbench.frontend.python.sizes import Sizes
from xfbench.frontend.python.values import Refusal, Shape, Value
from xfbench.frontend.text.declarations import Declarations
from xfbench.frontend.typing.promotion import Kind, Promotion
from xfbench.ir.builder import Builder
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Expr,
    Reduce,
    Select,
    Var,
    all_of,
    compare,
    in_range,
    is_operation,
)
from xfbench.ir.kernel import fresh_name
from xfbench.ir.places import Place
from xfbench.ir.traverse import accesses, children, free_variables, node_count, substitute

#: A formula of loops and sizes with more nodes than this is stored, not repeated at each use.
_INLINE_NODES = 40
#: The same for an operand that a function uses twice.
_LARGE_NODES = 200


class Program:
    """Adds statements at the point that is being read.

    Attributes:
        types: The type in the kernel of each array and scalar.
        shared: The arrays that stand for one array of Python's together with a copy.
        rebound: The arrays of the variables that the open loops and branches rebind.
        changed: The arrays that were written in place, in order.
    """

    def __init__(self, name: str, sizes: Sizes, spelled: Collection[str]) -> None:
        self.built, self.declared, self.sizes = Builder(name), Declarations(), sizes
        self.facts: Facts = sizes.facts
        self.place: Place | None = None
        self.types: dict[str, Kind] = {}
        self.kind = Promotion(self.types)
        self.arrays: dict[str, Value] = {}
        self.shared: set[str] = set()
        self.changed: list[str] = []
        self.rebound: set[str] = set()
        self.iterated: set[str | None] = set()
        self.taken = set(self.facts.named)
        self.ordinals: dict[str, tuple[str, int]] = {}
        self.depth = 0
        self._formulas_only = False
        self._spelled, self._claims = spelled, Counter[str]()
        self._conditions: list[Expr] = []

    @property
    def is_unconditional(self) -> bool:
        """Whether what is added now runs exactly once."""
        return not self.depth and not self._conditions

    def claim(self, name: str) -> str:
        """The user's `name`, with a suffix if it is taken."""
        limits.enforce("The length of a name", len(name), limits.NAME_CHARACTERS)
        self._claims[name] += 1
        ordinal = self._claims[name]
        is_free = name not in self.taken and self.facts.returned.get(name, ordinal) == ordinal
        found = name if is_free else fresh_name(name, {name, *self.taken, *self._spelled})
        self.taken.add(found)
        self.ordinals[found] = name, ordinal
        return found

    def invent(self, name: str) -> str:
        """A name like `name` that is none of the user's."""
        found = fresh_name(name, {*self.taken, *self._spelled})
        self.taken.add(found)
        return found

    def allocate(self, name: str, like: Value) -> Value:
        """A new temporary that can hold `like`."""
        entry = self.declared.declare(name)
        entry.dtype, entry.temporary = like.dtype, True
        entry.shape = tuple(map(self._extent, like.shape))
        self.types[name] = like.dtype
        self.arrays[name] = replace(
            like,
            at=lambda indices: Access(name, tuple(indices)),
            base=name if like.rank else None,
            whole=True,
            costly=False,
            blank=False,
            is_global=False,
        )
        return self.arrays[name]

    def _extent(self, length: Expr) -> Expr | None:
        if accesses(length):
            raise Refusal("This needs a temporary array whose length depends on data.")
        self.sizes.measure(length)
        return None if free_variables(length) & self.sizes.loops else length

    def stored(self, value: Value, name: str | None = None) -> Value:
        """A new temporary with what `value` is now. `name` is the user's, if it has one."""
        if value.mask:
            return replace(self.stored(replace(value, mask=None), name), mask=value.mask, base=None)
        made = self.allocate(self.claim(name) if name else self.invent("tmp"), value)
        if not value.blank:
            self.fill(made, value)
        return made

    def settled(self, value: Value, name: str | None = None) -> Value:
        """`value` as a variable holds it: later statements change it only if it is a view."""
        if value.rank:
            return value if value.base or value.is_global else self.stored(value, name)
        if self._formulas_only:
            return value
        if value.costly or accesses(value.expr) or node_count(value.expr) > _INLINE_NODES:
            is_set = value.whole and self.is_steady(value.expr)
            return value if is_set else self.stored(value, name)
        return value

    @contextmanager
    def without_statements(self) -> Iterator[None]:
        """Inside a reduction, where variables stand for their formulas."""
        before, self._formulas_only = self._formulas_only, True
        yield
        self._formulas_only = before

    def iterate_over(self, value: Value) -> None:
        """Note that a loop holds on to an array, which no variable can then have to itself."""
        if value.base in self.rebound:
            raise Refusal("A loop or a branch rebinds this array. Run over a `.copy()` of it.")
        self.iterated.add(value.base)

    def cheap(self, value: Value) -> Value:
        """`value`, in a form whose elements may be used more than once."""
        is_large = not value.rank and not value.costly and node_count(value.expr) > _LARGE_NODES
        return self.stored(value) if value.costly or is_large else value

    def is_steady(self, expr: Expr) -> bool:
        """Whether nothing that `expr` reads is ever changed."""
        return all(access.name not in self.facts.mutated for access in accesses(expr))

    @contextmanager
    def loop(self, name: str, start: Expr, stop: Expr) -> Iterator[Var]:
        """A loop. Its bounds read data only if the tests around it hold."""
        self.depth += 1
        limits.enforce("The depth of a loop nest", self.depth, limits.LOOP_DEPTH)
        self.sizes.measure(start, stop)
        is_fixed = not accesses(stop) and free_variables(stop).isdisjoint(self.sizes.loops)
        if is_fixed and is_operation(stop, "*") and not self.sizes.is_affine(stop):
            self.sizes.products[Var(name)] = stop
        start, stop = map(self._guarded, (start, stop))
        with (
            self.built.loop(name, start, stop) as variable,
            self.sizes.inside(in_range(variable, start, stop), [name]),
        ):
            yield variable
        self.depth -= 1

    def _guarded(self, bound: Expr) -> Expr:
        reads = self._conditions and accesses(bound)
        return Select(all_of(self._conditions), bound, ZERO) if reads else bound

    @contextmanager
    def where(self, condition: Expr) -> Iterator[None]:
        """Statements that run only if `condition` holds."""
        self._conditions.append(condition)
        with self.built.where(condition), self.sizes.inside([condition]):
            yield
        self._conditions.pop()

    def assign(self, target: Expr, value: Expr) -> None:
        """Add one statement."""
        assert isinstance(target, Access)
        limits.enforce("The number of statements", len(self.built.statements), limits.STATEMENTS)
        limits.enforce("The size of an expression", node_count(value), limits.EXPRESSION_NODES)
        self.built.assign(target, value, self.place)

    def _counters(self, shape: Shape) -> list[Expr]:
        letters = "ijpqrs"
        return [
            ZERO if length == ONE else Var(self.invent(letters[axis % len(letters)]))
            for axis, length in enumerate(shape)
        ]

    def _nest(self, at: Sequence[Expr], shape: Shape) -> ExitStack:
        stack = ExitStack()
        for counter, length in zip(at, shape, strict=True):
            if isinstance(counter, Var):
                stack.enter_context(self.loop(counter.name, ZERO, length))
        return stack

    def fill(self, target: Value, value: Value) -> None:
        """Assign `value`, which has its shape, to a view. It is read whole first, as in NumPy."""
        at = self._counters(target.shape)
        with self._nest(at, target.shape) as nest:
            element, right = target.at(at), value.at(at)
            if not isinstance(element, Access):
                raise Refusal("This array can only be read.")
            tests = [target.mask.at(at)] if target.mask else []
            if target.mask and self._overtakes(element, tests, at, target.shape):
                nest.close()
                return self.fill(replace(target, mask=self.stored(target.mask)), value)
            if self._overtakes(element, element.indices, at, target.shape):
                raise Refusal("The index reads what is assigned. Put it in a variable first.")
            is_direct = not self._overtakes(element, [right], at, target.shape)
            if not is_direct:
                element_type = replace(value, shape=target.shape, mask=None)
                held = self.allocate(self.invent("tmp"), element_type)
            for test in tests:
                nest.enter_context(self.where(test))
            self.assign(element if is_direct else held.at(at), right)
        if not is_direct:
            self.fill(target, held)

    def change(self, target: Value, value: Value, array: str) -> None:
        """As `fill`, for a view of an array that was there before."""
        if array in self.shared:
            raise Refusal(
                "This array may have two names, one of which a loop or a branch rebinds, as in a "
                "swap of two parameters. Work on a `.copy()`, or assign with `[:] =`."
            )
        self.facts.mutated.add(array)
        self.changed.append(array)
        self.fill(target, value)

    def _overtakes(
        self, written: Access, reads: Sequence[Expr], at: Sequence[Expr], shape: Shape
    ) -> bool:
        """Whether an iteration may read what an earlier one of the same statement has written."""
        own = {str(c): length for c, length in zip(at, shape, strict=True) if isinstance(c, Var)}
        earlier: dict[str, Expr] = {name: Var(f"{name}'") for name in own}
        bounds = [c for name, length in own.items() for c in in_range(earlier[name], 0, length)]
        for read, loops, domain in (r for e in reads for r in _reads(e, written.name, (), ())):
            with self.sizes.inside([*bounds, *domain], [*map(str, earlier.values()), *loops]):
                pairs = zip(written.indices, read.indices, strict=True)
                same = [compare(substitute(w, earlier), "==", r) for w, r in pairs]
                for name, other in earlier.items():
                    if self.sizes.possible(*same, compare(other, "<", Var(name))):
                        return True
                    same.append(compare(other, "==", Var(name)))
        return False


def _reads(
    expr: Expr, array: str, loops: tuple[str, ...], domain: tuple[Expr, ...]
) -> Iterator[tuple[Access, tuple[str, ...], tuple[Expr, ...]]]:
    """The reads of `array`, each with the loops and bounds of the reductions around it."""
    if isinstance(expr, Access) and expr.name == array:
        yield expr, loops, domain
    if isinstance(expr, Reduce):
        for bound in expr.domain:
            yield from _reads(bound.expr, array, loops, domain)
        inner = (*domain, *(bound.expr for bound in expr.domain))
        yield from _reads(expr.body, array, (*loops, *expr.loops), inner)
        return
    for child in children(expr):
        yield from _reads(child, array, loops, domain)
