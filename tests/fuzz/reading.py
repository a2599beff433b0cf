"""What the generator wrote, as a tree for the oracle. Python's own parser reads the expressions."""

import ast
import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby

from tests.fuzz.arithmetic import Unspecified

_WORDS = ("if", "else", "and", "or", "not", "True", "False")
#: What the generator calls the loops of reductions.
_REDUCTION_LOOP = r"k\d+|κ|lambda"
_FROM_ISL = {
    r"exists e: ([^=]*) = (\d)e": r"\1 mod \2 = 0",
    r"ceil\((\w)/(\d)\)": r"((\1 + \2 - 1)//\2)",
    r"floor\((\w)/(\d)\)": r"(\1//\2)",
    r" implies ": ") <= (",
    r" mod (?=\d)": " % ",
    r" = ": " == ",
}


@dataclass
class Assign:
    targets: list
    value: ast.expr
    after: bool = False


@dataclass
class For:
    """`values` is the text of a `range`, for a loop that has no domain."""

    loop: str
    body: list = field(default_factory=list)
    values: str = ""


@dataclass
class If:
    test: ast.expr
    body: list = field(default_factory=list)
    otherwise: list = field(default_factory=list)


def parsed(text):
    """An expression. Its names may be any, `lambda` too, so Python sees them with a prefix."""
    text = re.sub(r"(\d+\.\d+)f", r"float32(\1)", text.strip())
    text = re.sub(r"(?<![\w.])[^\W\d]\w*", lambda m: m[0] if m[0] in _WORDS else f"_{m[0]}", text)
    text = text.replace("_round(", "_rint(")
    tree = ast.parse(text, mode="eval").body
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            node.id = node.id[1:]
    return tree


@lru_cache(maxsize=4096)
def names(node):
    return frozenset(part.id for part in ast.walk(node) if isinstance(part, ast.Name))


@lru_cache(maxsize=8)
def read(domains, instructions):
    return Source(domains, instructions)


class Source:
    """One kernel: `body`, the `constraints` on its `loops`, and the types of its `temporaries`."""

    def __init__(self, domains, instructions):
        self.tuples, self.constraints, self.rules, self.temporaries = [], [], {}, {}
        for domain in domains:
            head, bounds = re.fullmatch(r"\{\[(.*?)\]: (.*)\}", domain).groups()
            for pattern, python in _FROM_ISL.items():
                bounds = re.sub(pattern, python, bounds)
            self.tuples.append(head.split(", "))
            self.constraints += _conjuncts(parsed(bounds))
        self.loops = {loop for loops in self.tuples for loop in loops}
        lines = instructions.split("\n")
        for head, _, body in (line.partition(" := ") for line in lines if " := " in line):
            call = parsed(head)
            self.rules[call.func.id] = [a.id for a in call.args], parsed(body)
            self._require_no_shadowing(*self.rules[call.func.id])
        self.body = self._block(iter(line for line in lines if " := " not in line))
        if not any(line.startswith("for ") for line in lines):
            self.body = self._nested([(self._own_loops(s), s) for s in self.body], set())

    def _require_no_shadowing(self, parameters, body):
        """In a rule, `min(i, 2*i)` is a reduction, even if the rule is used in the loop `i`."""
        for node in ast.walk(body):
            match node:
                case ast.Call(ast.Name("min" | "max"), [ast.Name(loop), term]):
                    is_free = loop in self.loops - {*parameters} and loop in names(term)
                    if is_free and not re.fullmatch(_REDUCTION_LOOP, loop):
                        raise Unspecified("a rule that reduces over a statement's loop")

    def expressions(self, body=None, tests=()):
        """Each statement's value, as one tuple with its targets' indices and its conditions."""
        for node in self.body if body is None else body:
            if isinstance(node, Assign):
                indices = [target.slice for target in node.targets if hasattr(target, "slice")]
                yield ast.Tuple([node.value, *indices, *tests])
            elif isinstance(node, If):
                yield from self.expressions(node.body + node.otherwise, (*tests, node.test))
            else:
                yield from self.expressions(node.body, tests)

    def expanded(self, node, bound=None):
        """`node` without rules. A parameter is seen by its own rule's body alone."""
        if isinstance(node, list):
            return [self.expanded(item, bound) for item in node]
        if isinstance(node, ast.Name):
            return (bound or {}).get(node.id, node)
        if isinstance(node, ast.Call) and node.func.id in self.rules:
            parameters, body = self.rules[node.func.id]
            given = self.expanded(node.args, bound)
            return self.expanded(body, dict(zip(parameters, given, strict=True)))
        if isinstance(node, ast.Call) and node.func.id == "clamp":
            value, low, high = self.expanded(node.args, bound)
            return ast.Call(
                ast.Name("min"), [ast.Call(ast.Name("max"), [value, low], []), high], []
            )
        if not isinstance(node, ast.expr):
            return node
        return type(node)(**{k: self.expanded(v, bound) for k, v in ast.iter_fields(node)})

    def _block(self, lines):
        body = []
        for line in lines:
            word, _, rest = line.partition(" ")
            if word == "end":
                break
            if word in ("else", "elif"):
                inner = self._block(lines) if word == "else" else [self._branch(rest, lines)]
                return body, inner
            if word == "for":
                loops, _, values = rest.partition(" in ")
                nest = self._block(lines)
                for loop in reversed(loops.split(", ")):
                    nest = [For(loop, nest, values)]
                body += nest
            elif table := re.fullmatch(r"(<\w+> \w+) = \[(.*)\]", line):
                elements = enumerate(table[2].split(", "))
                body += [self._statement(f"{table[1]}[{n}] = {x}") for n, x in elements]
            elif fold := re.fullmatch(r"(.*) = reduce\((op\d), (\w+), (\(.*\)), (\(.*\))\)", line):
                body += self._fold(*fold.groups())
            elif word in ("if", "with"):
                test = rest if word == "if" else rest.partition("if=")[2][:-1]
                body.append(self._branch(test, lines))
            elif word != "...":
                statement = self._statement(line)
                waits = body and getattr(body[-1], "after", False) and "{id=" in line
                body.insert(len(body) - bool(waits), statement)
        return body

    def _fold(self, targets, name, loop, terms, start):
        """A fold keeps its tuple in its targets, and each new one in temporaries."""
        targets, terms, start = (parsed(f"({part})").elts for part in (targets, terms, start))
        new = [ast.Name(f"{name}_{number}") for number in range(len(targets))]
        self.temporaries |= dict.fromkeys(node.id for node in new)
        values = self.expanded(ast.Call(ast.Name(name), [*targets, *terms], [])).elts
        first, *steps = (
            [Assign([target], value) for target, value in zip(*pair, strict=True)]
            for pair in ((targets, start), (new, values), (targets, new))
        )
        return [*first, For(loop, steps[0] + steps[1])]

    def _branch(self, test, lines):
        block = self._block(lines)
        return If(self.expanded(parsed(test)), *(block if isinstance(block, tuple) else [block]))

    def _statement(self, line):
        form = r"(?:<(\w*)> )?(.*?) ([-+*|^&]?)= (.*?)( \{.*\})?"
        declared, left, op, right, options = re.fullmatch(form, line).groups()
        targets = self.expanded(parsed(f"[{left}]").elts)
        if declared is not None:
            self.temporaries[getattr(targets[0], "value", targets[0]).id] = declared or None
        value = self.expanded(parsed(f"{left} {op} ({right})" if op else right))
        return Assign(targets, value, "dep=" in (options or ""))

    def _own_loops(self, statement):
        """Outside all blocks, a statement runs in the loops that it names."""
        if not isinstance(statement, Assign):
            raise Unspecified("a branch outside loops")
        named = set().union(*map(names, (*statement.targets, statement.value)))
        named -= {n for n in named if re.fullmatch(_REDUCTION_LOOP, n)}
        own = [[loop for loop in loops if loop in named] for loops in self.tuples]
        if any(found != loops[: len(found)] for found, loops in zip(own, self.tuples, strict=True)):
            raise Unspecified("a statement that leaves out an outer loop")
        return [loop for found in own for loop in found]

    def _nested(self, placed, entered):
        body = []
        for loop, group in groupby(placed, lambda pair: pair[0][0] if pair[0] else None):
            if loop in entered:
                raise Unspecified("statements that may or may not share a loop")
            if loop:
                entered.add(loop)
                body.append(For(loop, self._nested([(p[1:], s) for p, s in group], entered)))
            else:
                body += [statement for _, statement in group]
        return body


def _conjuncts(node):
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for value in node.values for part in _conjuncts(value)]
    if isinstance(node, ast.Compare) and len(node.ops) > 1:
        sides = [node.left, *node.comparators]
        return [
            ast.Compare(a, [op], [b]) for a, op, b in zip(sides, node.ops, sides[1:], strict=False)
        ]
    return [node]
