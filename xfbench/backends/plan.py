"""The launches of some code at given sizes, worked out once for many calls."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from xfbench.backends.fit import buffer_bytes, buffers_of
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Binary, Call, Expr, Var, is_operation, operator_of
from xfbench.ir.traverse import children, free_variables
from xfbench.lowering.emitted import Code, For, Function, Node

T = TypeVar("T")
#: A longer list of launches is worked out as it runs.
_KEPT = 4096


class Launch(NamedTuple):
    """A launch that is not empty. `counters` has the values of the host loops around it."""

    function: Function
    groups: list[int]
    items: list[int]
    counters: dict[str, int]


class Plan(Generic[T]):
    """The launches of `code` at `sizes`, in the form that `adapt` gives them.

    Attributes:
        lengths: The bytes of each buffer.
        scratch: Those of the buffers that a caller need not bring: temporaries and empty arrays.
    """

    def __init__(
        self, code: Code, sizes: Mapping[str, int], adapt: Callable[[Launch], Iterable[T]]
    ) -> None:
        self.sizes, self._adapt, self._body = dict(sizes), adapt, _compiled(code.body, sizes)
        arrays = buffers_of(code)
        self.lengths = {name: buffer_bytes(array, sizes) for name, array in arrays.items()}
        self.scratch = {n: b for n, b in self.lengths.items() if arrays[n].temporary or not b}
        first = list(islice(self._launches(), _KEPT + 1))
        self._kept = first if len(first) <= _KEPT else None

    def _launches(self) -> Iterator[T]:
        for launch in self._body({}):
            yield from self._adapt(launch)

    def __iter__(self) -> Iterator[T]:
        return self._launches() if self._kept is None else iter(self._kept)


_Launches = Callable[[dict[str, int]], Iterator[Launch]]


def _compiled(body: Sequence[Node], sizes: Mapping[str, int]) -> _Launches:
    parts = [_node(node, sizes) for node in body if isinstance(node, Function | For)]

    def in_order(counters: dict[str, int]) -> Iterator[Launch]:
        for part in parts:
            yield from part(counters)

    return parts[0] if len(parts) == 1 else in_order


def _node(node: Function | For, sizes: Mapping[str, int]) -> _Launches:
    if isinstance(node, Function):
        counts, lengths = ([_closure(n, sizes) for n in part] for part in node.shape())

        def launch(counters: dict[str, int]) -> Iterator[Launch]:
            groups, items = [n(counters) for n in counts], [n(counters) for n in lengths]
            if min(groups + items) > 0:
                yield Launch(node, groups, items, counters)

        return launch
    first, last = _closure(node.lower, sizes), _closure(node.upper, sizes)
    body = _compiled(node.body, sizes)

    def loop(counters: dict[str, int]) -> Iterator[Launch]:
        for value in range(first(counters), last(counters) + 1, node.step):
            yield from body({**counters, node.loop: value})

    return loop


def _closure(expr: Expr, sizes: Mapping[str, int]) -> Callable[[dict[str, int]], int]:
    """`expr` as a function of the host loops. Walking it would cost more than a launch does."""
    if free_variables(expr) <= sizes.keys():
        value = evaluate(expr, sizes)
        return lambda counters: value
    if isinstance(expr, Var):
        return itemgetter(expr.name)
    if isinstance(expr, Binary | Call) and is_operation(expr, "+", "-", "*", "//", "min", "max"):
        exact: Any = operator_of(expr).exact
        left, right = (_closure(child, sizes) for child in children(expr))
        return lambda counters: exact(left(counters), right(counters))
    return lambda counters: evaluate(expr, {**sizes, **counters})
