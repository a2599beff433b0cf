"""`make_kernel`: the passes of the front end, in order."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from xfbench import limits
from xfbench.errors import LimitError, ParseError
from xfbench.frontend.inference.variables import complete
from xfbench.frontend.text.calls import Inliner, Parts
from xfbench.frontend.text.declarations import Declarations, extent, read_declarations, valid_name
from xfbench.frontend.text.dialect import Dialect, read_dialect, write_out_linear_subscripts
from xfbench.frontend.text.domains import Domains, homes
from xfbench.frontend.text.drafts import Draft, Flattener, name_drafts
from xfbench.frontend.text.functions import Function, read_functions
from xfbench.frontend.text.grammars import LoopyParser, StatementParser
from xfbench.frontend.text.program import Program, read_program
from xfbench.frontend.text.resolve import PAIRED, Resolver
from xfbench.frontend.text.schedule import Scheduler
from xfbench.frontend.text.sets import Domain, parse_domains, parse_formula
from xfbench.frontend.text.tokens import Source
from xfbench.frontend.text.vectors import write_out_vectors
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Access, Constraint, Expr, RuleCall, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.places import Place
from xfbench.ir.rules import rules_used
from xfbench.ir.statement import Assignment, Rule, Separator, Statement
from xfbench.ir.steps import constructor
from xfbench.ir.traverse import (
    accesses,
    children,
    free_variables,
    reductions,
    rewrite,
    variable_names,
    walk,
)


@constructor
def make_kernel(
    domains: str | Sequence[str],
    instructions: str | Sequence[str] | None = None,
    *,
    dtypes: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    assumptions: str | Sequence[str] | None = None,
    name: str = "xf_kernel",
    loopy: Mapping[str, Any] | None = None,
    functions: Mapping[str, Kernel] | None = None,
) -> Kernel:
    """Make a kernel from loop domains and statements.

    Args:
        domains: A set in isl's notation, such as `"{[i,j]: 0<=i<n and 0<=j<=i}"`, or a list.
        instructions: The statements, such as `"y[i] = sum(j, a[i,j]*x[j])"`, or a list of lines.
            If all their loops are `for i in range(...)`, they may be the only argument.
        dtypes: Types by name, such as `{"a,x": "float32"}`. The rest are inferred.
        shapes: Shapes by name, such as `{"a": "n, n"}`. The rest are inferred.
        assumptions: What is known of the sizes, such as `"n >= 1 and n mod 4 = 0"`.
        name: The name of the kernel in the OpenCL.
        loopy: Read the text by loopy's rules. `xfbench.loopy` passes this; docs/loopy.md has it.
        functions: Kernels that the statements call, as in `{"y = matvec(a, x)": k}`.
    """
    if instructions is None:
        if str(domains).lstrip("['\" \n").startswith("{"):
            raise ParseError("make_kernel takes the instructions after the domains.")
        domains, instructions = [], domains
    with shallow_stack():
        declared = read_declarations(dtypes, shapes)
        dialect = read_dialect(loopy, declared)
        grammar = LoopyParser if declared.c_arithmetic else StatementParser
        parts = parse_domains(domains), read_program(instructions, grammar)
        reader = _Reader(*parts, declared, dialect, read_functions(functions))
        assumed = parse_formula(assumptions or "", "assumptions")
        return reader.kernel(valid_name(name, "a kernel"), assumed)


@contextmanager
def shallow_stack() -> Iterator[None]:
    """Text within the limits can still exhaust the stack of a caller that is deep in it."""
    try:
        yield
    except RecursionError:
        frames = f"{sys.getrecursionlimit():,} frames of Python's stack"
        raise LimitError(f"The text is nested too deeply; the limit is {frames}.") from None


class _Reader:
    def __init__(
        self,
        domains: list[Domain],
        program: Program,
        declared: Declarations,
        dialect: Dialect | None,
        functions: Mapping[str, Function],
    ) -> None:
        self.program, self.declared = program, declared
        if dialect:
            write_out_linear_subscripts(program, declared)
        named = {n for d in domains for n in (*d.loops, *variable_names(*d.conditions))}
        write_out_vectors(program, declared, named)
        domains = [*domains, *program.ranges]
        loops = homes(domains)
        for name, place in program.written.items():
            if name in loops or name in program.rules:
                kind = "loop" if name in loops else "rule"
                raise place.error(f"{name!r} is a {kind}, so it cannot be assigned to.")
        scalars = [
            n for n, d in declared.names.items() if d.shape == () or d.temporary or d.is_array
        ]
        nowhere = Place(Source("", "instructions"), ())
        arities = {name: len(rule.parameters) for name, rule in program.rules.items()}
        stored = {*program.written, *program.temporaries, *scalars}
        known = {*declared.names, *variable_names(*(c for d in domains for c in d.conditions))}
        self.resolver = Resolver(nowhere, loops, stored, arities, known, functions=functions)
        self.taken = {*loops, *known, *declared.sizes, *program.names}
        domains = [self._resolved(domain) for domain in domains]
        self.rules = self._rules()
        self._declare_temporaries()
        parts = Parts(self.resolver, Domains(domains), declared)
        flattener = Flattener(program, parts, self.taken, dialect is not None)
        self.drafts, self.folds = flattener.drafts, flattener.folds
        self._check_ranges(domains[len(domains) - len(program.ranges) :])
        self._declare_temporaries()
        self.scheduler = Scheduler(self.drafts, self.rules, declared, dialect)
        self.domains = Domains(self.scheduler.duplicate_loops(domains, self.taken))

    def _resolved(self, domain: Domain) -> Domain:
        """A parameter of a domain that the statements write is a bound read from data."""
        for name in variable_names(*domain.conditions):
            if name in self.program.rules:
                raise domain.place.error(f"A domain cannot use the rule {name!r}.", name)
        resolver = replace(self.resolver, place=domain.place)

        def resolve(node: Expr) -> Expr:
            return resolver(node) if isinstance(node, Var | Access) else node

        return replace(domain, conditions=tuple(rewrite(c, resolve) for c in domain.conditions))

    def _check_ranges(self, ranges: Sequence[Domain]) -> None:
        """Python reads the ends of a range once, and a domain's bounds are read all along."""
        for domain in ranges:
            read = {access.name for c in domain.conditions for access in accesses(c)}
            for draft in self.drafts if read else ():
                for name in (target.name for target in draft.writes if target.name in read):
                    if domain.loops[0] in draft.blocks:
                        message = f"{name!r} is a bound of this loop. Loop over a copy of it."
                        raise draft.place.error(message, name)

    def _rules(self) -> dict[str, Rule]:
        rules = {}
        for name, raw in self.program.rules.items():
            if name in self.resolver.loops or name in self.resolver.stored:
                raise raw.place.error(f"The name {name!r} is already in use.")
            body = replace(self.resolver, place=raw.place, parameters=raw.parameters)(raw.body)
            for reduction in reductions(body):
                if reduction.op in PAIRED:
                    raise raw.place.error(f"A rule cannot hold {reduction.op}.", reduction.op)
            rules[name] = Rule(name, raw.parameters, body)
        used = {
            name: [node.name for node in walk(rule.body) if isinstance(node, RuleCall)]
            for name, rule in rules.items()
        }
        try:
            TopologicalSorter(used).prepare()
        except CycleError as error:
            name = min(error.args[1], key=list(rules).index)
            raise self.program.rules[name].place.error(f"The rule {name!r} uses itself.") from None
        return rules

    def _declare_temporaries(self) -> None:
        for name, temporary in self.program.temporaries.items():
            declared = self.declared.declare(name)
            if temporary.dtype and declared.dtype not in (None, temporary.dtype):
                message = f"{name!r} is {temporary.dtype} here, but {declared.dtype} in dtypes=."
                raise temporary.place.error(message, name)
            declared.temporary, declared.dtype = True, temporary.dtype or declared.dtype
            if temporary.shape is not None:
                try:
                    declared.shape = tuple(map(extent, temporary.shape))
                except ParseError as error:
                    raise temporary.place.error(str(error), name) from None

    def kernel(self, name: str, assumed: Domain) -> Kernel:
        if not self.drafts:
            raise ParseError("The instructions hold no statement.")
        limits.enforce("The number of statements", len(self.drafts), limits.STATEMENTS)
        name_drafts(self.drafts)
        drafts = self.scheduler.scheduled(self.domains)
        for start, step in self.folds:
            if step.loops[: len(start.loops)] != start.loops or step.loops == start.loops:
                raise start.place.error("Put this fold into a `for` block for its other loops.")
        name_drafts(drafts)
        built = Builder(name)
        for domain in self.domains.domains:
            built.declare(domain.loops, domain.conditions)
        ids = {draft.id for draft in drafts}
        for draft in drafts:
            results = [d for d in drafts if d.site is draft.site] if draft.site else [draft]
            if draft is results[0]:
                self._add(built, results, ids)
        built.rules = {name: self._bound(rule, drafts) for name, rule in self.rules.items()}
        # loopy takes promises about temporaries too. They are of no use here.
        spare = self.program.temporaries if self.declared.lenient else {}
        known = [c for c in assumed.conditions if free_variables(c).isdisjoint(spare)]
        return complete(built, self.declared, known, assumed.place)

    def _add(self, built: Builder, results: Sequence[Draft], ids: set[str]) -> None:
        """Add a statement, or the body of a call that has these `results`."""
        draft = results[0]
        scope = {loop: loop for loop in draft.loops}
        bounds = [*self.domains.conditions(draft.loops, frozenset()), *self.domains.general]
        count = len(bounds) + len(draft.conditions)
        limits.enforce("The number of conditions on a statement", count, 2 * limits.CONDITIONS)
        for expr in (*draft.conditions, *draft.writes):
            if reductions(expr):
                raise draft.place.error("Store this reduction in a temporary, and use that here.")
        statement: Statement
        if draft.kind == "assign":
            value = self.domains.bind(draft.value, scope, self.taken)
            atomic = "atomic" in draft.options
            statement = Assignment(draft.id, draft.loops, (), draft.target, value, atomic=atomic)
        else:
            statement = Separator(draft.id, draft.loops, (), draft.kind)
        tags = tuple(dict.fromkeys(draft.options.get("tags", ())))
        statement = replace(statement, tags=tags, place=draft.place)
        if not (draft.site and statement.kind == "assign"):
            built.add(statement, bounds, draft.conditions, draft.ahead)
            return
        args = [*children(statement.value), *(t for result in results for t in result.writes)]
        call = replace(statement, domain=tuple(map(Constraint, (*bounds, *draft.conditions))))
        inliner = Inliner(draft.site, args, call, self.declared)
        inliner.add_to(built, len(draft.conditions), self.taken, ids)
        limits.enforce("The number of statements", len(built.statements), limits.STATEMENTS)

    def _bound(self, rule: Rule, drafts: Sequence[Draft]) -> Rule:
        """A rule's reductions see its parameters and the loops that all its users run in."""
        if not reductions(rule.body):
            return rule
        users = [d for d in drafts if any(rule.name in rules_used(e, self.rules) for e in d.exprs)]
        around = set.intersection(*(set(draft.loops) for draft in users)) if users else set()
        around -= {loop for reduction in reductions(rule.body) for loop in reduction.loops}
        around |= {*rule.parameters, *free_variables(rule.body)}
        scope = {loop: loop for loop in self.domains.home if loop in around}
        return replace(rule, body=self.domains.bind(rule.body, scope, self.taken))
