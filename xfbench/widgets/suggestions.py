"""Which transformations to offer for what was clicked, and what to fill their forms with.

An argument that names something gets its choices from its `Names` annotation, and any other from
its own name. One that is unknown here is simply left empty.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.expr import Access, Binary, Var
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, TAGS, Mode, is_local
from xfbench.ir.traverse import free_variables, walk
from xfbench.transforms.loops.reindex import rules_of
from xfbench.views import wording
from xfbench.views.coordinates import tile_loops
from xfbench.views.sizes import constant_lengths
from xfbench.widgets import fields
from xfbench.widgets.fields import Field

_SPACES = ("private", "local", "global")


@dataclass(frozen=True)
class Subject:
    """A "loop", "statement", "array" or "rule" that was clicked, or the whole "kernel"."""

    kind: str = "kernel"
    name: str = ""

    def require(self, kernel: Kernel) -> None:
        """Refuse a subject that `kernel` lacks."""
        known = names_of(kernel, self.kind)
        if self.kind != "kernel" and self.name not in known:
            raise ArgumentError(unknown_name(self.kind, self.name, known))


def names_of(kernel: Kernel, kind: str) -> list[str]:
    """All that an argument of this kind of `Names` could name."""
    known: Mapping[str, Iterable[str]] = {
        "loop": kernel.loops,
        "array": kernel.arrays,
        "temporary": (name for name, array in kernel.arrays.items() if array.temporary),
        "rule": kernel.rules,
        "statement": (statement.id for statement in kernel.statements),
        "size": kernel.sizes,
        "tag": (*TAGS, "for"),
        "space": _SPACES,
        "instruction": INSTRUCTIONS,
    }
    return list(known.get(kind, ()))


def offered(kernel: Kernel, subject: Subject) -> list[str]:
    """The transformations that take the subject as what they work on."""
    temporary = subject.kind == "array" and kernel.arrays[subject.name].temporary
    wanted = {
        "statement": {"statement", "query"},
        "array": {"array", "temporary"} if temporary else {"array"},
    }.get(subject.kind, {subject.kind})

    def takes(name: str) -> bool:
        kinds = [kind for field in fields.fields_of(name) if (kind := _kind(field))]
        if name in fields.COMPOSITES or fields.takes_sizes(name):
            return name in fields.COMPOSITES and subject.kind == "statement"
        # A step on loops that can be kept to some temporaries is a step on those too.
        return not wanted.isdisjoint(kinds[:1]) or (temporary and "temporary" in kinds)

    names = [name for name in fields.transformations() if subject.kind == "kernel" or takes(name)]
    return sorted(names, key=wording.rank)


def _kind(field: Field) -> str | None:
    unmarked = {"iname_to_tag": "loop", "transform_map": "loop", "arrays_and_axes": "array"}
    return field.names.kind if field.names else unmarked.get(field.name)


class Context:
    """The statement, loop and array that the form of `name` is about, going by what was clicked."""

    def __init__(self, kernel: Kernel, subject: Subject, name: str) -> None:
        self.kernel, self.subject, self.name = kernel, subject, name
        self.reducing = "reduction" in name

    def clicked(self, kind: str) -> list[str]:
        """The subject, if it is of this kind."""
        return [self.subject.name] if self.subject.kind == kind else []

    @cached_property
    def statement(self) -> Statement:
        """The deepest statement that has the subject, with its rules written out."""
        kernel, name = self.kernel, self.subject.name

        def has(written: Statement, statement: Statement) -> bool:
            if self.subject.kind == "statement":
                return statement.id == name
            rules = rules_of([written], kernel)
            return name in (*statement.nest, *(a.name for a in statement.accesses), *rules)

        pairs = ((s, expand_statement(s, kernel)) for s in kernel.statements)
        return max(pairs, key=lambda p: (has(*p), bool(p[0].origin), len(p[0].nest)))[1]

    @property
    def loop(self) -> str:
        """The loop that was clicked, or else the outermost; of a reduction, if that is wanted."""
        reduced = self.statement.reduction_loops if self.reducing else ()
        return [*self.clicked("loop"), *reduced, *self.statement.nest, ""][0]

    @property
    def access(self) -> Access:
        """An access to the array that was clicked, or else the first read."""
        own = self.statement
        accesses = [*own.reads, *own.writes] or [s.target for s in self.kernel.assignments]
        if not accesses:
            raise ArgumentError("The kernel has no assignment for a step to work on.")
        return next((a for a in accesses if a.name in self.clicked("array")), accesses[0])

    def neighbour(self, inward: bool) -> str:
        """The next loop further in or out; at the end of the nest, the one on the other side."""
        nest = list(self.statement.nest)
        at = nest.index(self.loop) if self.loop in nest else 0
        inner, outer = nest[at + 1 : at + 2], nest[max(at - 1, 0) : at]
        return [*(inner + outer if inward else outer + inner), ""][0]

    def band(self) -> list[str]:
        """The loop and a neighbour, if both or neither are reduced over."""
        reduced, nest = self.statement.reduction_loops, self.statement.nest
        near = (self.neighbour(inward) for inward in (True, False))
        other = next((n for n in near if (n in reduced) == (self.loop in reduced)), "")
        return [loop for loop in nest if loop in (self.loop, other)] or [self.loop]

    def product(self) -> list[str]:
        """The rows, the columns and the summed loop of a matrix product, preferring the clicked."""
        statement = self.statement
        nest = [self.loop, *statement.nest[::-1]]
        kept = {n for n in statement.nest if any(n in free_variables(a) for a in statement.writes)}
        for node in (node for part in statement.expressions for node in walk(part)):
            if isinstance(node, Binary) and node.op == "*" and node.dtype.is_inexact:
                a, b = free_variables(node.left), free_variables(node.right)
                roles = (a - b) & kept, (b - a) & kept, (a & b) - kept
                found = [next((loop for loop in nest if loop in role), "") for role in roles]
                if all(found):
                    return [*sorted(found[:2], key=statement.nest.index), found[2]]
        return [self.loop]

    def axes(self, level: Sequence[str], count: int) -> list[str]:
        """Tags for so many loops, the outermost first, from those that the statement leaves."""
        used = {self.kernel.tags.get(loop) for loop in self.statement.nest}
        return [",".join(sorted(sorted(level, key=used.__contains__)[:count], reverse=True))]

    def sweep(self) -> list[str]:
        """The short loops that move the access within a tile."""
        statement, tags = self.statement, self.kernel.tags
        rule = self.subject.kind == "rule"
        moving = [n for n in statement.nest if rule or n in free_variables(self.access)]
        short = constant_lengths(statement).keys() - tile_loops(statement).keys()
        return [n for n in moving if n in short and tags.get(n) not in GROUP_AXES] or moving[-1:]

    def next_nest(self) -> str:
        """The loop at the same depth in the next nest, if it has another name."""
        nests = [statement.nest for statement in self.kernel.statements]
        own = next((nest for nest in nests if self.loop in nest), None)
        depth = own.index(self.loop) if own else 0
        later = nests[nests.index(own) :] + nests[::-1] if own else []
        return next((n[depth] for n in later if self.loop not in n and len(n) > depth), "")

    def fresh(self, base: str) -> str:
        """A name that is not in use."""
        return fresh_name(base, self.kernel.names())

    def free_tags(self) -> list[str]:
        """Every tag, with the axes that the statement does not use yet first."""
        used = {self.kernel.tags.get(loop) for loop in self.statement.nest}
        short = self.loop in constant_lengths(self.statement)
        axes = (*LOCAL_AXES, *GROUP_AXES) if short else (*GROUP_AXES, *LOCAL_AXES)
        return [*sorted(axes, key=used.__contains__), "unr", "ilp", "vec", "for"]

    def wavefront(self) -> str:
        """A map that skews the band."""
        old, new = ", ".join(self.band()), [self.fresh("w"), *self.band()[:-1]]
        return f"{{[{old}] -> [{', '.join(new)}]: {new[0]} = {' + '.join(self.band())}}}"

    def queries(self) -> list[str]:
        """Queries that choose the statement, and some that choose others."""
        own, others = self.statement, (s.id for s in self.kernel.statements[:8])
        ids = [f"id:{name}" for name in (own.id, *others)]
        return list(dict.fromkeys([*ids, *(f"writes:{access.name}" for access in own.writes)]))


def _numbers(*values: int) -> Callable[[Context], list[str]]:
    return lambda _: [str(value) for value in values]


def _padding(c: Context) -> list[str]:
    return [str(axis) for axis in range(len(c.access.indices))] or ["0"]


def _template(c: Context) -> list[str]:
    accesses = dict.fromkeys([c.access, *c.statement.reads])
    return [str(access) for access in accesses if all(isinstance(i, Var) for i in access.indices)]


#: Values to choose from, by an argument's name or by "transformation argument".
_CHOICES: Mapping[str, Callable[[Context], list[str]]] = {
    **dict.fromkeys(("inner_length", "sizes"), _numbers(16, 4, 8, 32, 64, 128)),
    **dict.fromkeys(("num_chunks", "count", "unroll_and_jam factor"), _numbers(4, 2, 8, 16)),
    **dict.fromkeys(("offset", "skew factor"), _numbers(1, -1, 2, -2)),
    **dict.fromkeys(("axis", "axis_nr"), _padding),
    "align_bytes": _numbers(64, 16, 32, 128),
    "tile_time steps": _numbers(4, 1, 2, 8, 16),
    "reschedule schedule": lambda c: [f"{c.statement.id}: {', '.join(c.statement.loops[::-1])}"],
    "cut_loop at": lambda c: [
        *c.statement.nest[: (*c.statement.nest, c.loop).index(c.loop)][-1:],
        *(f"{size} // 2" for size in c.kernel.sizes[:2]),
        "4",
    ],
    "peel first": _numbers(1, 2),
    "outer_tags": lambda c: c.axes(GROUP_AXES, len(c.band())),
    "inner_tags": lambda c: c.axes(LOCAL_AXES, len(c.band())),
    "tensorize outer_tags": lambda c: c.axes(GROUP_AXES, 2),
    "iname_to_tag": lambda c: [f"{c.loop}:{tag}" for tag in c.free_tags()],
    "rename_iname new_iname": lambda c: [c.fresh(f"{c.loop}_new")],
    "transform_map": lambda c: [c.wavefront()],
    "subst_name": lambda c: [c.fresh("f")],
    "template": lambda c: [*_template(c), str(c.access)][:4],
    "extract_subst parameters": lambda c: [
        ",".join(sorted(free_variables(c.access) & set(c.kernel.loops)))
    ],
    "dim_tags": lambda c: [",".join(o * len(c.access.indices)) for o in "fc"],
    "arrays_and_axes": lambda c: [f'[("{c.access.name}", {axis})]' for axis in _padding(c)],
    "assume assumptions": lambda c: [
        f"{n} {t}" for n in c.kernel.sizes[:3] for t in (">= 1", "mod 16 = 0")
    ],
    "dtype_dict": lambda c: [
        f'{{"{c.access.name}": "{t}"}}'
        for t in ("float32", "float64", "float16", "bfloat16", "int32")
    ],
}
#: Optional arguments that start with their first choice, since the step needs them to be of use.
_FILLED = (
    "tile sizes",
    "peel first",
    "extract_subst parameters",
    "skew factor",
    "tensorize outer_tags",
)
#: Where an argument that names something should not simply name what was clicked.
_NAMED: Mapping[str, Callable[[Context], list[str]]] = {
    **dict.fromkeys(("tile inames", "join_inames inames"), Context.band),
    **dict.fromkeys(("sweep_inames", "buffer_inames"), Context.sweep),
    "tensorize inames": Context.product,
    "loop_priority": lambda c: [
        n for n in c.statement.nest[::-1] if n in (c.loop, c.neighbour(False))
    ],
    "depends_on": lambda c: [q for q in c.queries()[1:] if q.startswith("id:")][:1],
    "interchange inner": lambda c: [c.neighbour(inward=True)],
    "skew by": lambda c: [c.neighbour(inward=False)],
    "fuse_loops second": lambda c: [c.next_nest()],
    "arguments": lambda c: list(c.statement.nest),
    "privatizing_inames": lambda c: c.clicked("loop") or list(c.statement.loops[-1:]),
    "default_tag": lambda c: (
        [Mode.AUTO] * any(is_local(c.kernel.tags.get(n)) for n in c.statement.nest)
    ),
}


def _lookup(
    table: Mapping[str, Callable[[Context], list[str]]], name: str, field: Field
) -> Callable[[Context], list[str]] | None:
    return table.get(f"{name} {field.name}") or table.get(field.name)


def choices(context: Context, field: Field) -> list[str]:
    """Values for an argument that a click can put in."""
    if field.names is None:
        chooser = _lookup(_CHOICES, context.name, field)
        # A docstring that lists the words an argument takes has them in quotes.
        listed = re.findall(r'`"(\w+)"`', field.help) if field.form == "text" else []
        return list(dict.fromkeys(chooser(context) if chooser else listed))
    if field.names.kind == "query":
        return context.queries()
    names = names_of(context.kernel, field.names.kind)
    if field.names.kind == "loop":
        return list(dict.fromkeys([*(n for n in context.statement.nest if n in names), *names]))
    return names


def filled(context: Context) -> dict[str, str]:
    """The text that each field of the form starts with."""
    texts, unplaced, name = {}, True, context.name
    for field in fields.fields_of(name):
        kind, options = field.names.kind if field.names else "", choices(context, field)
        own = {"query": "statement", "temporary": "array"}.get(kind, kind) == context.subject.kind
        if field.names and (special := _lookup(_NAMED, name, field)):
            texts[field.name] = ",".join(special(context))
        elif own and unplaced and (kind == "query" or context.subject.name in options):
            texts[field.name] = options[0] if kind == "query" else context.subject.name
        elif options and (field.required or f"{name} {field.name}" in _FILLED):
            likely = {"array": context.access.name, "loop": context.loop}.get(kind, "")
            texts[field.name] = likely if likely in options else options[0]
        elif field.form != "values":
            texts[field.name] = fields.shown(field, field.default) if field.form == "flag" else ""
        unplaced = unplaced and not own
    return texts
