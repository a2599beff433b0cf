"""The parameters of the function: what was said of them, and what their use tells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xfbench import limits
from xfbench.frontend.python.facts import Guesses, Learned
from xfbench.frontend.python.program import Program
from xfbench.frontend.python.values import (
    Refusal,
    Thing,
    Value,
    constant,
    describe,
    scalar,
    storage,
)
from xfbench.frontend.typing.promotion import Kind, Weak
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import ONE, Access, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import variable_names
from xfbench.ir.types import BOOL, INDEX, DType, Number

#: The most axes that a parameter is guessed to have.
_GUESSED_AXES = 16
#: The shape of an array that was given as an example, or a number or string itself.
Example = Sequence[int] | Number | str | None


@dataclass(frozen=True)
class Description:
    """What the caller and the annotations say. `defaults` has the literal ones."""

    names: tuple[str, ...]
    kinds: Mapping[str, Kind]
    shapes: Mapping[str, tuple[Expr | None, ...]]
    examples: Mapping[str, Example]
    defaults: Mapping[str, Number | str | None]
    #: The type of the arrays that have no other, and need not be whole.
    common: DType | None = None
    #: The parameters whose types came after step 0 was made.
    late: tuple[str, ...] = ()

    def rank(self, name: str) -> int | None:
        """The number of axes, if it was said."""
        if name in self.shapes:
            return len(self.shapes[name])
        if name in self.examples:
            example = self.examples[name]
            return len(example) if isinstance(example, list) else 0
        return 0 if name in self.defaults else None

    def setting(self, name: str) -> Thing:
        """The value of a parameter that is no argument of the kernel."""
        return self.examples[name] if name in self.examples else self.defaults[name]

    def is_setting(self, name: str) -> bool:
        """Whether it is None or a string, or a default that the examples leave alone."""
        if name in self.examples:
            return isinstance(self.examples[name], str | None)
        if name not in self.defaults or name in self.shapes:
            return False
        return isinstance(self.defaults[name], str | None) or bool(self.examples)


class Parameters:
    """The values of the parameters, and the means to correct a guess about them."""

    def __init__(self, said: Description, guesses: Guesses, program: Program) -> None:
        self.said, self.guesses, self.program = said, guesses, program
        self.values: dict[str, Thing] = {}
        self.settings: dict[str, Thing] = {}
        #: The axes that have one element in an example, and so may be meant to broadcast.
        self.units: set[Expr] = set()
        program.taken.update(said.names)
        for name in said.names:
            if said.is_setting(name) or name in guesses.constants:
                self.settings[name] = setting = said.setting(name)
                self.values[name] = (
                    setting if isinstance(setting, str | None) else constant(setting)
                )
        for name in said.names:
            if name not in self.values and self._rank(name):
                self.values[name] = self._array(name)
        inexact = {a.dtype.real.arithmetic for a in program.arrays.values() if a.dtype.is_inexact}
        #: The type in which a float of Python's is passed.
        self.precision = DType.FLOAT32 if inexact == {DType.FLOAT32} else DType.FLOAT64
        for name in said.names:
            if name not in self.values:
                self.values[name] = self._scalar(name)

    def _rank(self, name: str) -> int:
        rank = self.said.rank(name)
        return self.guesses.ranks.get(name, 0) if rank is None else rank

    def _array(self, name: str) -> Value:
        program, rank, shape = self.program, self._rank(name), []
        limits.enforce(f"The number of axes of {name!r}", rank, limits.AXES)
        example = self.said.examples.get(name)
        for axis, length in enumerate(self.said.shapes.get(name, (None,) * rank)):
            if length is None:
                length = program.sizes.axis(program.invent(f"{name}_len{axis if rank > 1 else ''}"))
                if isinstance(example, list) and example[axis : axis + 1] == [1]:
                    self.units.add(length)
            else:
                program.sizes.integers.update(variable_names(length))
                program.taken.update(variable_names(length))
                program.sizes.count_with(length)
            shape.append(length)
        usual = self.said.common or DType.FLOAT64
        is_whole = name in self.guesses.integers and usual.is_inexact
        kind = self.said.kinds.get(name, DType.INT32 if is_whole else usual)
        like = Value(tuple(shape), kind, lambda at: Access(name, tuple(at)), name, True)
        program.types[name] = like.dtype
        program.arrays[name] = replace(like, kind=like.dtype, sources=frozenset([name]))
        return program.arrays[name]

    def _scalar(self, name: str) -> Value:
        program = self.program
        kind = self.said.kinds.get(name, Weak.FLOAT)
        if type(self.said.defaults.get(name)) is bool and name not in self.said.kinds:
            kind = BOOL
        if name in self.guesses.integers or name in program.sizes.integers or kind is INDEX:
            kind = INDEX
            program.sizes.integers.add(name)
        single = self.precision is DType.FLOAT32 and name not in self.guesses.doubles
        passed: dict[Kind, DType] = {
            Weak.FLOAT: DType.FLOAT32 if single else DType.FLOAT64,
            Weak.COMPLEX: DType.COMPLEX64 if single else DType.COMPLEX128,
        }
        program.types[name] = passed.get(kind, kind)
        # A kernel's types do not tell one of Python's floats from the type that it is passed in.
        dtype = storage(kind)
        if name in self.said.late and dtype.is_inexact and dtype.real.holds(self.precision):
            kind = Weak.COMPLEX if dtype.is_complex else Weak.FLOAT
        return scalar(Var(name), kind, sources=frozenset([name]), python_bool=kind is BOOL)

    def _undescribed(self, value: Value) -> list[str]:
        return [n for n in self.said.names if n in value.sources and self.said.rank(n) is None]

    def is_guessed(self, value: Value) -> bool:
        """Whether its number of axes rests on a guess about one parameter."""
        return len(self._undescribed(value)) == 1

    def need_axes(self, value: Value, count: int) -> None:
        """Refuse a value with fewer axes, unless its parameter was only guessed to have so few."""
        if value.rank >= count:
            return
        names = self._undescribed(value)
        if len(names) == 1 and self._rank(names[0]) + count - value.rank <= _GUESSED_AXES:
            self.guesses.ranks[names[0]] = self._rank(names[0]) + count - value.rank
            raise Learned
        hint = " Give examples of the arguments, or shapes=." if names else ""
        axes = "an axis" if count == 1 else f"{count} axes"
        raise Refusal(f"This needs an array with {axes}, but it has {value.rank}.{hint}")

    def need_rank(self, value: Value) -> None:
        """Refuse a scalar where any number of axes would do, and none was said."""
        if not value.rank:
            names = ", ".join(map(repr, self._undescribed(value)))
            hint = f" How many axes has {names}? Give examples, or shapes=." if names else ""
            raise Refusal(f"This needs an array.{hint}")

    def need_integer(self, value: Value, what: str) -> None:
        """Refuse a value that is not whole, unless its parameters were only guessed not to be."""
        if not value.dtype.is_inexact:
            return
        names = value.sources - self.said.kinds.keys() - self.guesses.integers
        if names:
            self.guesses.integers |= names
            raise Learned
        raise Refusal(f"{what} must be whole, but this is {value.dtype}. Use `//` or `int()`.")

    def need_double(self, value: Value) -> None:
        """Pass the floats of Python's in `value` in full, as they meet more than float32."""
        narrow = {
            name
            for name in value.sources
            if self.said.kinds.get(name, Weak.FLOAT) in (Weak.FLOAT, Weak.COMPLEX)
            if self.values[name].weak and storage(self.program.types[name]).real is DType.FLOAT32
        }
        if narrow and value.weak:
            self.guesses.doubles |= narrow
            raise Learned

    def as_size(self, value: Value) -> None:
        """Take a parameter that is one of NumPy's integers for one of Python's."""
        for name in value.sources if not value.rank and value.dtype.is_integer else ():
            own = self.values[name]
            is_wide = own.kind in (DType.INT32, DType.INT64)
            if is_wide and not own.rank and name in variable_names(value.expr):
                self.guesses.integers.add(name)
                raise Learned

    def known(self, thing: Thing, what: str) -> int:
        """A whole number that must be a constant. A parameter with an example or default is."""
        if isinstance(thing, Value) and not thing.rank:
            if isinstance(number := thing.number, int):
                return number
            given = {*self.said.examples, *self.said.defaults}
            if names := {n for n in thing.sources & given if not self.values[n].rank}:
                self.guesses.constants |= names
                raise Learned
        found = "" if isinstance(thing, Value) else f", not {describe(thing)}"
        raise Refusal(f"{what} must be a constant integer{found}.")

    def fit_examples(self, kernel: Kernel) -> None:
        """Start again if an axis that was left to inference is shorter than in its example."""
        sizes, examples = self.program.sizes, self.said.examples
        known = {name: n for name, n in examples.items() if type(n) is int}
        axes = [
            (own, extent, length)
            for name, example in examples.items()
            if isinstance(example, list) and name in kernel.arrays
            for own, extent, length in zip(
                self.values[name].shape, kernel.arrays[name].shape, example, strict=False
            )
        ]
        known |= {str(own): n for own, _, n in axes if isinstance(own, Var)}
        for own, extent, length in axes:
            names = variable_names(extent)
            if sizes.is_open(own) and {*names} <= known.keys() and evaluate(extent, known) < length:
                for name in names:
                    if known[name] == length:
                        sizes.equate(str(own), Var(name))
                sizes.measure(own)
                raise Learned

    def broadcasts(self, length: Expr, other: Expr) -> None:
        """Fix an axis at one element if it has one in its example, and the `other` has more."""
        is_unit = length in self.units and other not in (*self.units, ONE)
        if is_unit and self.program.sizes.is_axis(str(length)):
            self.program.sizes.equate(str(length), ONE)
