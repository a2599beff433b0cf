"""Reading Python's statements."""

import ast
from collections.abc import Hashable, Mapping, Sequence
from contextlib import ExitStack

from xfbench import limits
from xfbench.frontend.python.expressions import OPERATORS, Expressions
from xfbench.frontend.python.indexing import offset
from xfbench.frontend.python.inlining import RESULT, Function, without_jumps
from xfbench.frontend.python.library import CONSTANTS, Items, sequence
from xfbench.frontend.python.source import bound_names, imported, own_nodes
from xfbench.frontend.python.values import (
    Refusal,
    Thing,
    Value,
    constant,
    describe,
    numeric,
    scalar,
    values_in,
)
from xfbench.frontend.python.variables import Frame, Unset
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ZERO, Unary, compare, negated
from xfbench.ir.traverse import accesses
from xfbench.ir.types import INDEX

_CONSTRUCTS = {
    ast.While: "`while` is not read. Write a `for` over a range, with an `if` inside.",
    ast.Break: "`break` is not read. Keep a flag, and put the rest of the body under an `if`.",
    ast.Return: "`return` inside a loop is not read. Keep the result in a variable.",
    ast.Assert: "`assert` and `raise` are read only as tests of sizes, outside loops and branches.",
    ast.Raise: "`raise` is read only under a test of sizes, outside loops and branches.",
    ast.ClassDef: "`class` is not read.",
    ast.Delete: "`del` is not read.",
}


class Reader(Expressions):
    """Adds the statements of functions to the program."""

    #: Which item of each loop over a tuple is being read.
    _turns: tuple[int, ...] = ()
    _nesting = 0

    def _key(self, node: ast.expr | ast.stmt) -> Hashable:
        return self._turns, node.lineno, node.col_offset, node.end_lineno, node.end_col_offset

    def run(self, function: Function, frame: Frame, arguments: Mapping[str, Thing]) -> Thing:
        """Read the body of `function`, and give its result."""
        body = function.body
        frame.own = {*arguments, *bound_names(body), *bound_names(_statements_of(function))}
        place, outermost = self.program.place, self.outermost
        with self.frame(frame):
            self.variables.bind(arguments)
            self.block(body)
            with self.at(function.node):
                found = self.variables.read(RESULT, frame) if RESULT in frame.names else None
        self.program.place, self.outermost = place, outermost
        return found

    def inline(self, function: Function, arguments: Mapping[str, Thing], call: ast.Call) -> Thing:
        if any(frame.function is function.node for frame in self.variables.frames):
            raise Refusal(f"`{function.name}` calls itself. Recursion is not read.")
        key = self.variables.frame.key, self._key(call)
        frame = Frame(key, function.name, (), function.outer, function=function.node)
        return self.run(function, frame, arguments)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        """Read statements in turn."""
        self._nesting += 1
        limits.enforce("The nesting of blocks", self._nesting, limits.EXPRESSION_DEPTH // 2)
        for node in statements:
            head = node.iter if isinstance(node, ast.For) else getattr(node, "test", node)
            self.program.place = self.module.place(head)
            self.outermost = getattr(node, "value", None)
            with self.at(node):
                self._statement(node)
        self._nesting -= 1

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, value=ast.expr() as value):
                self._assign(target, value)
            case ast.Assign(targets, value):
                thing = self.variables.settled(self.value(value), getattr(targets[0], "id", None))
                for target in targets:
                    self.unpack(target, thing)
            case ast.AugAssign(target, op, value):
                self.outermost = None
                self._update(target, OPERATORS[type(op)], value)
            case ast.For(orelse=[]):
                self._loop(node)
            case ast.For():
                raise Refusal("The `else` of a loop is not read.")
            case ast.If(test, [ast.Raise()], []) if self.program.is_unconditional:
                self._assert(ast.copy_location(ast.UnaryOp(ast.Not(), test), test))
            case ast.If():
                self._branch(node)
            case ast.Expr(value):
                self.value(value)
            case ast.FunctionDef(name):
                self.variables.bind({name: self.function(node, self.variables.frame)})
            case ast.Import() | ast.ImportFrom():
                found = imported(node).items()
                self.variables.bind({name: CONSTANTS.get(lib.path, lib) for name, lib in found})
            case ast.Assert(test) if self.program.is_unconditional:
                self._assert(test)
            case ast.Pass() | ast.AnnAssign():
                pass
            case _:
                word = type(node).__name__.lower()
                raise Refusal(_CONSTRUCTS.get(type(node), f"`{word}` is not read."))

    def _assert(self, test: ast.expr) -> None:
        """What is asserted of sizes is assumed, and so tested at each call."""
        match test:
            case ast.BoolOp(ast.And(), parts):
                for part in parts:
                    self._assert(part)
                return
            case ast.UnaryOp(ast.Not(), ast.Compare(left, [ast.NotEq()], others)):
                self._assert(ast.copy_location(ast.Compare(left, [ast.Eq()], others), test))
                return
            case ast.Compare(left, [ast.Eq()], [right]):
                sides = [self.value(side) for side in (left, right)]
                ours, theirs = (s if isinstance(s, tuple) else (s,) for s in sides)
                if len(ours) == len(theirs) and all(map(self._is_length, (*ours, *theirs))):
                    for a, b in zip(ours, theirs, strict=True):
                        self.program.sizes.agree(a.expr, b.expr)
                    return
        found = self.test(test)
        if not found.number and not self.program.sizes.assert_(found.expr):
            raise Refusal(_CONSTRUCTS[ast.Assert])

    def _is_length(self, thing: Thing) -> bool:
        sizes = self.program.sizes
        is_number = isinstance(thing, Value) and not thing.rank and not thing.costly
        is_number = is_number and thing.kind is INDEX
        return is_number and sizes.is_affine(thing.expr) and sizes.holds(0, thing.expr)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        axes = len(target.elts) if isinstance(target, ast.Tuple | ast.List) else None
        self.unpack(target, self.value(value, axes))

    def unpack(self, target: ast.expr, thing: Thing) -> None:
        pairs = self._pairs(target, thing)
        if len(pairs) > 1:
            pairs = [(t, self.variables.settled(v, self._name_for(t))) for t, v in pairs]
        if all(isinstance(part, ast.Name) for part, _ in pairs):
            groups = [pairs]
        else:
            groups = [[pair] for pair in pairs]
        for group in groups:
            part, own = group[0] if group else (target, None)
            if isinstance(part, ast.Subscript):
                with self.at(part):
                    self._store(*self._element(part), own)
                continue
            names = {getattr(name, "id", ""): value for name, value in group}
            if "" in names:
                raise self.module.error("Only names and elements can be assigned.", part)
            for name, value in names.items():
                self._name_size(name, value)
            self.variables.bind(names)

    def _name_for(self, target: ast.expr) -> str | None:
        name = getattr(target, "id", None)
        return None if name in self.variables.frame.cells else name

    def _name_size(self, name: str, thing: Thing) -> None:
        is_free = name not in self.program.taken and name not in ("_", RESULT)
        if is_free and name not in self.variables.frame.cells and self._is_length(thing):
            self.program.sizes.name(thing.expr, name)

    def _pairs(self, target: ast.expr, thing: Thing) -> list[tuple[ast.expr, Thing]]:
        if not isinstance(target, ast.Tuple | ast.List):
            return [(target, thing)]
        count = len(target.elts)
        if any(isinstance(part, ast.Starred) for part in target.elts):
            raise Refusal("`*` in an assignment is not read.")
        if isinstance(thing, Value):
            self.parameters.need_axes(numeric(thing), 1)
            array = self.program.settled(thing)
            self.program.sizes.agree(array.shape[0], constant(count).expr)
            thing = tuple(self.tools.subscript(array, constant(n)) for n in range(count))
        if not isinstance(thing, tuple) or len(thing) != count:
            found = f"{len(thing)} values" if isinstance(thing, tuple) else describe(thing)
            raise Refusal(f"{count} targets cannot be assigned {found}.")
        return [p for t, part in zip(target.elts, thing, strict=True) for p in self._pairs(t, part)]

    def _element(self, node: ast.Subscript) -> tuple[Value, str]:
        """What a target selects, and of which array."""
        owner = self.value(node.value)
        if isinstance(owner, tuple):
            raise Refusal("A list cannot be changed. Make it an array, as with `np.zeros`.")
        target = self.item(numeric(owner), self.value(node.slice))
        return target, self._array(owner)

    def _array(self, owner: Value) -> str:
        if not owner.base:
            what = "An array of the module" if owner.is_global else "This is a copy, which"
            raise Refusal(f"{what} cannot be assigned to.")
        return owner.base

    def _store(self, target: Value, array: str, thing: Thing) -> None:
        value = self.arithmetic.fitted(numeric(thing, masked=True), target)
        if value.dtype.is_complex and not target.dtype.is_complex:
            raise Refusal(f"{array!r} is {target.dtype}, and this is complex. Give its type.")
        self.program.change(target, value, array)

    def _update(self, node: ast.expr, op: str, right: ast.expr) -> None:
        if isinstance(node, ast.Subscript):
            target, array = self._element(node)
        elif isinstance(node, ast.Name):
            target = numeric(self.value(node))
        else:
            raise Refusal("Only names and elements can be assigned.")
        value = self.binary(op, target, self.value(right))
        if isinstance(node, ast.Name):
            if not target.rank:
                return self.variables.bind({node.id: value})
            array = self._array(target)
        return self._store(target, array, value)

    def _rebound(self, statements: Sequence[ast.stmt]) -> list[str]:
        """The names that these statements bind. `a += 1` on an array does not."""
        nodes = own_nodes(statements)
        updated = [getattr(n.target, "id", "") for n in nodes if isinstance(n, ast.AugAssign)]
        names, values = bound_names(statements), self.variables.frame.names
        return [
            name
            for name in dict.fromkeys(names)
            if names.count(name) > updated.count(name) or not getattr(values.get(name), "rank", 0)
        ]

    def _loop(self, node: ast.For) -> None:
        body = without_jumps(node.body, ast.Continue, lambda _: [])
        items = self.value(node.iter)
        if isinstance(items, tuple):
            turns, items = self._turns, self.variables.settled(items, None)
            for value in values_in(items):
                self.program.iterate_over(value)
            for turn, item in enumerate(items):
                self._turns = (*turns, turn)
                self.unpack(node.target, item)
                self.block(body)
            self._turns = turns
            return
        items, frame = sequence(self.tools, items), self.variables.frame
        inner = self._rebound(body)
        names = list(dict.fromkeys([*bound_names([node.target]), *inner]))
        last = self._last_value(node, items, inner)
        kept = [n for n in names if (frame.key, self._key(node), n) in self.program.facts.kept]
        if any(name not in frame.names for name in kept):
            self.program.sizes.require(1, items.length)
        names = [name for name in names if name not in last]
        with self.variables.changing(self._key(node), names) as unset, ExitStack() as inside:
            frame.names.update(unset)
            self.unpack(node.target, self._enter(node.target, items, inside))
            self.block(body)
        frame.names.update(last)

    def _last_value(self, node: ast.For, items: Items, rebound: Sequence[str]) -> dict[str, Value]:
        """The counter after its loop, if that is read and is a formula."""
        frame, sizes, name = (
            self.variables.frame,
            self.program.sizes,
            getattr(node.target, "id", ""),
        )
        is_read = (frame.key, self._key(node), name) in self.program.facts.kept
        if not is_read or not items.span or name in rebound or name in frame.cells:
            return {}
        is_new = isinstance(frame.names.get(name, Unset()), Unset)
        runs = (sizes.require if is_new else sizes.holds)(1, items.length)
        return {name: items.item(items.length - 1)} if runs else {}

    def _enter(self, target: ast.expr, items: Items, inside: ExitStack) -> Thing:
        """Open the loop, and give its item. A range that rises keeps its values in the kernel."""
        program, name = self.program, getattr(target, "id", "_")
        is_own = items.span and name != "_" and name not in self.variables.frame.cells
        name = program.claim(name) if is_own else program.invent("i")
        if not items.span:
            return items.item(inside.enter_context(program.loop(name, ZERO, items.length)))
        start, stop, step = items.span
        if step == 1 or (step > 0 and program.sizes.is_affine(start)):
            counter = inside.enter_context(program.loop(name, start, stop))
            if step > 1:
                inside.enter_context(
                    program.where(compare(simplify(counter - start) % step, "==", 0))
                )
            return scalar(counter)
        return scalar(
            offset(start, step, inside.enter_context(program.loop(name, ZERO, items.length)))
        )

    def _branch(self, node: ast.If) -> None:
        program, variables, frame = self.program, self.variables, self.variables.frame
        test = self.test(node.test)
        if test.number is not None:
            return self.block(node.body if test.number else node.orelse)
        key = frame.key, self._key(node)
        if key in program.facts.kept:
            test = program.stored(test)
        names = self._rebound([node])
        first = len(program.built.statements)
        depth = program.depth
        # A function that is defined here may read any variable.
        has_closure = any(isinstance(thing, Function) for thing in frame.names.values())
        anew = _anew([node]) & ({RESULT} if has_closure else {*names})
        # On data, the proof knows `not c` for the opposite of `c`, but not `!=` for that of `==`.
        otherwise = Unary("not", test.expr) if accesses(test.expr) else negated(test.expr)
        with variables.changing(self._key(node), names, anew):
            before, shared = dict(frame.names), set(program.shared)
            for condition, body in ((test.expr, node.body), (otherwise, node.orelse)):
                for name in names:
                    if name not in frame.cells:
                        frame.names.pop(name, None)
                        frame.names.update({name: before[name]} if name in before else {})
                after, program.shared = program.shared, set(shared)
                with program.where(condition):
                    self.block(body)
                program.shared |= after
        # The test is made anew for each statement, so only the last may change what it reads.
        added = program.built.statements[first:]
        if added and len(added[-1].loops) == depth:
            added.pop()
        read = {access.name for access in accesses(test.expr)}
        if any(target.name in read for statement in added for target in statement.writes):
            program.facts.keep(key)
        return None


def _statements_of(function: Function) -> list[ast.stmt]:
    return function.node.body if isinstance(function.node, ast.FunctionDef) else []


def _anew(statements: Sequence[ast.stmt]) -> set[str]:
    """The names that these statements bind on every path, and never read."""
    loads = {
        node.id
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
    }
    updates = bound_names([n for n in own_nodes(statements) if isinstance(n, ast.AugAssign)])

    def bound(body: Sequence[ast.stmt]) -> set[str]:
        found = set(bound_names([node for node in body if isinstance(node, ast.Assign)]))
        branches = (node for node in body if isinstance(node, ast.If))
        return found.union(*(bound(node.body) & bound(node.orelse) for node in branches))

    return bound(statements) - loads - set(updates)
