"""One C function as a kernel: its arguments, its body, and the shapes of its arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pycparser import c_ast

from xfbench.errors import LimitError, ParseError, unknown_name
from xfbench.frontend.c.axes import Axes, Use, divide
from xfbench.frontend.c.effects import assigned, called
from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.memory import Memory
from xfbench.frontend.c.parsing import Node, Unit, mentioned
from xfbench.frontend.c.statements import Exits, items, parameters
from xfbench.frontend.c.values import CType, Pointer, Value, Variable
from xfbench.frontend.inference.variables import complete, sizes_of
from xfbench.frontend.text.declarations import Declarations, read_declarations
from xfbench.frontend.text.sets import parse_formula
from xfbench.ir.affine import integer_value, is_affine, linear, simplify
from xfbench.ir.expr import ONE, ZERO, Access, Expr, Var, all_of, compare, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.places import Place
from xfbench.ir.steps import notice
from xfbench.ir.traverse import variable_names
from xfbench.poly.accesses import ArrayReference, references


@dataclass(frozen=True)
class Options:
    """What the caller says of the kernel.

    Attributes:
        given: The declarations of `shapes=` and `dtypes=`.
        assumed: The assumptions, which stand at `place`.
        sizes: The integer parameters that are sizes, each with whether it is never negative.
            None until a first reading has shown that.
    """

    given: Declarations
    assumed: Sequence[Expr] = ()
    place: Place | None = None
    sizes: dict[str, bool] | None = None

    @staticmethod
    def read(shapes: object, assumptions: object, dtypes: object = None) -> "Options":
        """From the arguments of a public function."""
        formula = parse_formula(assumptions or "", "assumptions")
        return Options(read_declarations(dtypes, shapes), formula.conditions, formula.place)


def translate(make: Callable[[Options], "Translator"], options: Options) -> Kernel:
    """The kernel. Which integers are sizes shows in a first reading, and changes the second."""
    try:
        reading, sizes = make(options), dict[str, bool]()
        while True:
            reading.read_all()
            # Sizes are only added, and only cease to be signed, so this ends.
            sizes |= {n: sizes.get(n, False) or sign for n, sign in reading.sizes_found().items()}
            if sizes == reading.sizes_taken or sizes == reading.options.sizes:
                return reading.kernel()
            reading = make(replace(options, sizes=dict(sizes)))
    except RecursionError:
        raise LimitError("The source is nested too deeply.") from None


class Translator(Memory):
    """Reads a whole function.

    Attributes:
        arguments: The type of each argument of the kernel, by name.
        sources: The name in C of each.
        sizes_taken: As `Options.sizes`, for this reading.
    """

    def __init__(self, unit: Unit, function: Node, options: Options) -> None:
        super().__init__(unit, function.decl.name, Facts((), options.assumed))
        self.function, self.options = function, options
        self.arguments: dict[str, CType] = {}
        self.sources: dict[str, str] = {}
        self.sizes_taken: dict[str, bool] = {}
        self.changed = assigned(function.body, *called([function.body], self.helpers))
        #: What runs before the body: the copies of parameters, and the tables of the file.
        self._prologue: list[Callable[[], None]] = []
        self._reserved: set[str] = set()
        for name in (*options.given.sizes, *variable_names(*options.assumed)):
            self.size(name)

    def read_all(self) -> None:
        """Read the file's declarations, the parameters and the body."""
        used = mentioned(self.function, *called([self.function], self.helpers))
        for node in reversed(self.unit.needed):
            if not isinstance(node, c_ast.FuncDef):
                used |= mentioned(node)
        self._reserved = {node.name for node in parameters(self.function)}
        for node in self.unit.needed:
            if isinstance(node, c_ast.Typedef) or getattr(node, "name", "") is None:
                self.declare(node)
            elif isinstance(node, c_ast.Decl) and node.name in used:
                self._global(node)
        self.scope = self.scope.new_child()
        self.typedefs = self.typedefs.new_child()
        self._reserved = set()
        for node in parameters(self.function):
            self.parameter(node)
        self.body()
        temporaries = {name for name, entry in self.declared.names.items() if entry.temporary}
        self.built.drop_unread(temporaries - self.needed)

    def shape_of(self, array: str) -> Sequence[Expr | None]:
        return self.options.given[array].shape or super().shape_of(array)

    def body(self) -> None:
        """The function's statements. What it returns is the output `result`."""
        self.prologue()
        if (returned := self.returned_type(self.function)) and self.function.decl.name != "main":
            if returned.axes:
                raise self.unit.error(self.function.decl, "A returned pointer cannot be read.")
            storage = Access(self.declare_array("result", returned, False))
            self.result = Variable("result", returned, None, storage)
        self.block(items(self.function.body), Exits(function=True))

    def prologue(self) -> None:
        """Add the statements that the declarations so far call for."""
        while self._prologue:
            self._prologue.pop(0)()

    def _global(self, node: Node) -> None:
        if node.name in self.counters & self.changed and not self.type_of(node.type).axes:
            self.scope[node.name] = self.scalar(node.name, self.type_of(node.type))
            return
        if node.init is None or not {"const", "__constant", "constant"} & {*node.quals}:
            self.enumerators(node)
            self.argument(node.name, self.type_of(node.type), shared=True)
            return
        scope = self.scope
        if not self.type_of(node.type).axes:
            ctype = self.type_of(node.type)
            value = self.converted(self.expression(node.init), ctype, node)
            self.scope[node.name] = Variable(node.name, ctype, value, None, "it is constant")
            return

        def table() -> None:
            inner, self.scope = self.scope, scope
            self.local(node)
            self.scope = inner

        self._prologue.append(table)

    def parameter(self, node: Node) -> None:
        """One parameter of the function."""
        self.argument(node.name, self.type_of(node.type))

    def size(self, name: str) -> None:
        """Take `name` for a size."""
        sizes = self.options.sizes
        self.sizes_taken[name] = True if sizes is None else sizes.get(name, True)
        self.facts.sizes.add(name)
        self.facts.integers.add(name)
        if self.sizes_taken[name] and name not in variable_names(*self.options.assumed):
            self.facts.conditions.append(compare(Var(name), ">=", 0))

    def argument(self, name: str, ctype: CType, shared: bool = False) -> None:
        """Make a C variable an argument. If it is `shared`, the caller sees what is assigned."""
        own = f"{name}_global" if name in self._reserved else name
        if ctype.axes or (shared and name in self.changed):
            own = self.declare_array(own, ctype, False)
            pointer = Pointer(own, ctype.dtype, len(ctype.axes)) if ctype.axes else None
            self.scope[name] = Variable(name, ctype, pointer, None if pointer else Access(own))
            self.arguments[own], self.sources[own] = ctype, name
            return
        own, sizes = fresh_name(own, self.taken), self.options.sizes
        self.arguments[own], self.declared.declare(own).dtype = ctype, ctype.dtype
        self.sources[own] = name
        is_wide = ctype.dtype.is_integer and ctype.dtype.itemsize >= 4
        if ctype.dtype.is_integer and (is_wide if sizes is None else own in sizes):
            self.size(own)
        else:
            self.types[own] = ctype.dtype
        value = Value(Var(own), ctype.dtype)
        if name not in self.changed:
            self.scope[name] = Variable(name, ctype, value, None, "it is fixed")
            return
        self.scope[name] = variable = self.scalar(name, ctype)
        variable.known = value
        self._prologue.append(lambda: self.write(variable, value, self.function.decl))

    def sizes_found(self) -> dict[str, bool]:
        """As `Options.sizes`, from the statements."""
        assumed = [*self.options.assumed, *self.facts.assumed]
        natural, signed = sizes_of(self.built, self.declared, assumed)
        natural += [*self.options.given.sizes]
        unsigned = {n for n, ctype in self.arguments.items() if not ctype.dtype.is_signed}
        return {name: name in natural or name in unsigned for name in (*natural, *signed)}

    def kernel(self) -> Kernel:
        """Step 0."""
        written = (write.name for statement in self.built.statements for write in statement.writes)
        if all(self.declared[name].temporary for name in written):
            message = "This writes no argument, and so has no result."
            raise self.unit.error(self.function.decl, message)
        axes = Axes(self.facts, self.built.bounds)
        self._shapes(axes)
        if assumed := list(dict.fromkeys(self.facts.assumed)):
            notice(f"The source is read on the assumption that {' and '.join(map(str, assumed))}.")
        self._fit(axes)
        assumed = list(dict.fromkeys(self.facts.assumed))
        natural, signed = sizes_of(self.built, self.declared, ())
        stated = variable_names(*self.options.assumed)
        for name, never_negative in self.sizes_taken.items():
            # Inference must agree on what is a size, and on its sign.
            is_plain = name in (natural if never_negative else signed)
            if name not in stated and (not is_plain or name in variable_names(*assumed)):
                least = 0 if never_negative else self.arguments[name].dtype.range[0]
                assumed.append(compare(Var(name), ">=", least))
        conditions = [*self.options.assumed, *dict.fromkeys(assumed)]
        made = complete(self.built, self.declared, conditions, self.options.place)
        if self._lengthen(made):
            made = complete(self.built, self.declared, conditions, self.options.place)
        used = {*made.arrays, *made.scalars, *made.sizes}
        return replace(made, unused=tuple(name for name in self.arguments if name not in used))

    def _lengthen(self, made: Kernel) -> bool:
        """Give `h` rows to an image of which a filter of radius `r` writes only up to `h - r`."""
        changed = False
        for name in self.arguments.keys() & made.arrays.keys():
            entry, shape = self.declared[name], made.arrays[name].shape
            if entry.shape and entry.shape[0] is None and (form := linear(shape[0])).constant <= 0:
                added = [atom for atom, factor in form.terms.items() if factor > 0]
                is_cut = len(form.terms) > len(added) == 1 and form.terms[added[0]] == 1
                if is_cut and all(map(self.facts.never_negative, form.terms)):
                    entry.shape, changed = (added[0], *entry.shape[1:]), True
        return changed

    def _uses(self) -> dict[str, list[ArrayReference]]:
        found: dict[str, list[ArrayReference]] = {}
        for statement in self.built.statements:
            for use in references(statement, self.built.tests[statement.id]):
                found.setdefault(use.access.name, []).append(use)
        return found

    def _shapes(self, axes: Axes) -> None:
        """Give flat arrays their axes, and any array the shape that the caller gave."""
        given = self.options.given
        arrays = [name for name, ctype in self.arguments.items() if ctype.axes]
        for name, entry in given.names.items():
            if entry.shape is not None and name not in arrays:
                raise ParseError(unknown_name("array", name, arrays))
        for name in list(self._uses()):
            entry, shape = self.declared[name], given[name].shape
            rank = len(entry.shape or ())
            if rank == 1 and (shape is None or len(shape) != 1):
                self._unflatten(name, axes, shape)
            elif shape is not None and len(shape) != rank:
                raise ParseError(f"{name!r} has {rank} axes, but shapes= gives it {len(shape)}.")
            elif shape is not None:
                entry.shape = shape

    def _fit(self, axes: Axes) -> None:
        """Assume that the sizes suit the arrays of a declared length, which in C is never 0."""
        reached = dict.fromkeys(
            (axes.use(use, axis), length)
            for name, uses in self._uses().items()
            for axis, length in enumerate(self.declared[name].shape or ())
            if length is not None
            for use in uses
        )
        for use, length in reached:
            if is_affine(use.flat, self.facts.sizes):
                self._not_empty(use, length)
            if is_affine(use.flat, self.facts.integers) and integer_value(length) is not None:
                top = axes.extents.largest(use.flat, use.region)
                if top is not None and all(c > 0 for c in linear(top).terms.values()):
                    self.facts.require(compare(simplify(top + 1), "<=", length))

    def _not_empty(self, use: Use, length: Expr) -> None:
        """Assume `n >= 1` where just that keeps such an index as 0 or `n - 1` in its array."""
        inside = all_of(in_range(use.flat, 0, length))
        for name in variable_names(use.flat, length):
            positive = compare(Var(name), ">=", 1)
            with self.facts.given(*use.region.conditions):
                is_needed = not self.facts.hold(inside)
                with self.facts.given(positive):
                    is_enough = self.facts.hold(inside)
            if is_needed and is_enough:
                self.facts.require(positive)

    def _unflatten(self, name: str, axes: Axes, shape: Sequence[Expr | None] | None) -> None:
        entry, found = self.declared[name], self._uses()[name]
        uses = {(use.statement.id, use.access): axes.use(use) for use in found}
        if shape is not None:
            if None in shape[1:] or (not shape and {u.flat for u in uses.values()} != {ZERO}):
                raise ParseError(f"The shape that is given for {name!r} does not fit its indices.")
            known = [length or ONE for length in shape]
            indices = {use: axes.split(use, known)[: len(shape)] for use in uses.values()}
            entry.shape = tuple(shape)
        else:
            every = list(dict.fromkeys(map(axes.use, found)))
            lengths, indices = axes.infer(every)
            (total,) = entry.shape or (None,)
            for length in lengths if total is not None else ():
                total, rest = divide(total or ZERO, length)
                if rest != ZERO:
                    return
            if not lengths or len(
                {(u.statement.id, u.access, indices[axes.use(u)]) for u in found}
            ) > len(uses):
                return
            entry.shape = (total, *lengths)
        self.built.reindex(name, lambda id, access: indices[uses[id, access]])
