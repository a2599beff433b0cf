"""Random small kernels, as the arguments of `make_kernel`.

One more entry, "open", has the arguments that the kernel leaves without a type, each with the type
of the data that it is to get. That is "int" or "float" for a Python number.
"""

import re
from dataclasses import dataclass

LOOPS = (("i", "j", "h"), ("p", "q", "r"), ("x", "y", "z"))
SIZES = ("n", "m")
#: The entries of the arguments that are dicts by name.
BY_NAME = ("dtypes", "shapes", "open")
#: The types that may meet in one kernel.
MIXTURES = (
    ("int8", "uint8", "int16", "int32", "int64"),
    ("uint16", "uint32"),
    ("float32", "float64"),
    ("float16",),
    ("float32", "bfloat16"),
)


def words(text):
    return set(re.findall(r"\w+", text))


@dataclass(frozen=True)
class Loop:
    """`bounds` has `{0}` for the name. No loop goes below `start`."""

    name: str
    bounds: str
    start: int = 0


class Writer:
    """Writes one kernel: a few nests, each of which may read what the others wrote."""

    def __init__(self, rng):
        self.rng = rng
        self.dtype = rng.choice(["int32"] * 5 + ["int64", "float32", "float64", "complex64"])
        self.mixture = rng.choice(MIXTURES) if rng.random() < 0.15 else (self.dtype,)
        self.dtype = self.mixture[-1]
        self.affine = rng.random() < 0.85
        self.domains, self.lines, self.rules = [], [], {}
        self.dtypes, self.shapes, self.counts = {}, {}, {}
        self.written, self.temporaries, self.reductions = {}, [], []
        self.depths, self.nests, self.open_share = [1, 1, 2, 2, 2, 3], [1, 1, 1, 2, 2, 3], 0.1
        self.reuses_names, self.part, self.handed_on = False, 0, set()

    def chance(self, probability):
        return self.rng.random() < probability

    def weighted(self, **weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def fresh(self, base):
        self.counts[base] = self.counts.get(base, -1) + 1
        return f"{base}{self.counts[base]}"

    def given(self, name, dtype=None):
        self.dtypes.setdefault(name, dtype or self.rng.choice(self.mixture))
        return name

    @property
    def real(self):
        return not self.dtype.startswith("complex")

    def loop(self, name, outer):
        size, start = self.rng.choice(SIZES), self.rng.choice([0, 0, 0, 1, 1, 2])
        kind = self.weighted(size=9, number=6, triangle=3 * bool(outer), odd=3)
        if kind == "size":
            return Loop(name, f"{start} <= {{0}} < {size}", start)
        if kind == "number":
            return Loop(name, f"{start} <= {{0}} < {start + self.rng.randint(1, 6)}", start)
        if kind == "triangle":
            other = self.rng.choice(outer).name
            forms = ["0 <= {0} <= X", "0 <= {0} < X", "X <= {0} < N", "X <= {0} <= X + 2"]
            return Loop(name, self.rng.choice(forms).replace("X", other).replace("N", size))
        forms = [
            "0 <= {0} < N and {0} mod 2 = 0",
            "0 <= {0} < 9 and {0} mod 3 = 1",
            "0 <= 2*{0} < N",
            "0 <= {0} < n and {0} < m",
            "0 <= {0} < N + 2",
            "0 <= {0} < 8",
            "N - 2 <= {0} < N and {0} >= 0",
            "0 <= {0} < N and {0} < 4",
            "0 <= {0} < N and ({0} < 2 or {0} > 3)",
        ]
        return Loop(name, self.rng.choice(forms).replace("N", size))

    def index(self, loop, scope):
        if loop is None:
            return str(self.rng.randint(0, 1))
        kind = self.weighted(same=14, ahead=3, behind=4 * bool(loop.start), odd=2)
        if kind == "odd":
            other = self.rng.choice(scope).name
            return loop.name + self.rng.choice([f" + {other}", "*2", "//2", "%3"])
        return loop.name + {"same": "", "ahead": " + 1", "behind": " - 1"}[kind]

    def element(self, name, rank, scope):
        loops = self.rng.sample(scope, min(rank, len(scope))) + [None] * rank
        if len(scope) >= rank and self.chance(0.6):
            loops = [*scope[:-1][: rank - 1], scope[-1]]
        return f"{name}[{', '.join(self.index(loop, scope) for loop in loops[:rank])}]"

    def atom(self, scope):
        names = {loop.name for loop in scope}
        visible = [text for text, loops in self.temporaries if loops <= names]
        kind = self.weighted(
            vector=6,
            matrix=5,
            written=6 * bool(self.written),
            temporary=8 * bool(visible),
            rule=2 * bool(scope),
            scalar=1,
            gather=3 * (bool(scope) and not self.affine),
        )
        if kind in ("vector", "matrix"):
            name = self.rng.choice("ab" if kind == "vector" else "AB")
            return self.element(self.given(name), 1 + (kind == "matrix"), scope)
        if kind == "written":
            return self.element(*self.rng.choice(list(self.written.items())), scope)
        if kind == "temporary":
            return self.rng.choice(visible)
        if kind == "rule":
            return self.rule_use(scope)
        if kind == "gather":
            self.shapes[self.given("g")] = "5"
            return f"g[{self.element(self.given('ix', 'int32'), 1, scope)}]"
        return self.given("alpha")

    def rule_use(self, scope):
        name = self.rng.choice(["f", "w"])
        if name == "f":
            self.rules[name] = f"f(v) := {self.given('c')}[v]*c[v + 1] + 1"
        else:
            self.rules[name] = f"w(v, vv) := {self.given('C')}[v, vv] - 2*{self.given('c')}[vv]"
        loops = self.rng.choices(scope, k=1 + (name == "w"))
        return f"{name}({', '.join(self.index(loop, scope) for loop in loops)})"

    def condition(self, scope):
        if not scope or (not self.affine and self.real and self.chance(0.6)):
            return f"{self.element(self.given('d', 'int32'), 1, scope)} > 0"
        one, other = self.rng.choice(scope).name, self.rng.choice(scope).name
        forms = [f"{one} > 1", f"{one} % 2 == 0", f"{one} + {other} < 4", f"{one} != 2"]
        return self.rng.choice([*forms, f"{one} < 1 or {other} > 2", f"{one} <= {other}"])

    def value(self, scope, depth=2):
        kind = self.weighted(
            atom=4,
            binary=7 * bool(depth),
            reduction=5
            * (depth > 0 and len(scope) < 3 + (depth == 1) and len(self.reductions) < 3),
            select=bool(depth),
            call=bool(depth),
            weight=2 * bool(depth and scope),
        )
        if kind == "atom":
            return self.atom(scope)
        if kind == "reduction":
            return self.reduction(scope, depth)
        left = self.value(scope, depth - 1)
        if kind == "weight":
            forms = [
                "({0} + 2)*{1}",
                "({1} + {0})",
                "({1} - 2*{0} + 1)",
                "({1}*({0} % 3))",
                "({1} + 3)",
            ]
            return self.rng.choice(forms).format(self.rng.choice(scope).name, left)
        if kind == "call":
            return self.call(left, scope)
        right = self.value(scope, depth - 1)
        if kind == "select":
            return f"({left} if {self.condition(scope)} else {right})"
        return f"({left} {self.rng.choice('++-*')} {right})"

    def call(self, argument, scope):
        if not self.real:
            return f"conj({argument})"
        forms = ["abs({})", f"max({{}}, {self.atom(scope)})", "min({}, 2)"]
        if "int" in self.dtype:
            forms += ["({} // 3)", "({} % 5)", "({} & 6)", "({} >> 1)", "({}**2)", "int16({})"]
        else:
            forms += ["sqrt(abs({}))", "({}/4)", "floor({})", "tanh({})", "({}**2)", "({}*0.5)"]
        return self.rng.choice(forms).format(argument)

    def reduction(self, scope, depth):
        op = self.weighted(sum=12, product=1, min=self.real, max=self.real, any=self.real / 2)
        loops = []
        for _ in range(1 + (len(scope) < 2 and self.chance(0.25))):
            # The least or greatest of nothing depends on the type, so those ranges are not empty.
            name = self.fresh("k")
            whole = Loop(name, f"0 <= {{0}} <= {self.rng.choice([*SIZES, 4])}")
            loops.append(whole if op in ("min", "max") else self.loop(name, [*scope, *loops]))
        self.reductions += loops
        inner = [*scope, *loops]
        over = loops[0].name if len(loops) == 1 else f"[{loops[0].name}, {loops[1].name}]"
        body = self.element(self.given("E"), 2, inner)
        if op == "any":
            return f"(2 if {self.rng.choice(['any', 'all'])}({over}, {body} > 0) else 3)"
        if op != "product" and self.chance(0.7):
            body = f"{body}*{self.value(inner, depth - 1)}"
        # `max(k, x)` is the greater of two values unless `x` depends on `k`.
        spelled_out = any(loop.name not in body for loop in loops)
        return f"reduce({op}, {over}, {body})" if spelled_out else f"{op}({over}, {body})"

    def target(self, scope, loops):
        rank = max(len(loops), 1)
        again = [name for name, known in self.written.items() if known == rank]
        again = [name for name in again if name not in self.handed_on]
        name = self.rng.choice(again) if again and self.chance(0.25) else self.fresh("o")
        self.written[self.given(name)] = rank
        return f"{name}[{', '.join(loop.name for loop in loops) or 0}]"

    def statement(self, scope):
        kind = self.weighted(
            plain=8, update=4, recurrence=3, scalar=3, array=3, branch=2, overwrite=0.5, special=2
        )
        names = {loop.name for loop in scope}
        value = self.value(scope)
        if kind in ("scalar", "array"):
            indices = f"[{', '.join(loop.name for loop in scope)}]" if scope else ""
            name = self.fresh("s") if kind == "scalar" else self.fresh("t") + indices
            self.lines.append(f"<{self.rng.choice(['', self.dtype])}> {name} = {value}")
            self.lines.append(f"{self.target(scope, scope)} = {name}*{self.atom(scope)}")
            self.temporaries.append((name, names))
        elif kind in ("update", "overwrite"):
            target = self.target(scope, self.rng.sample(scope, max(len(scope) - 1, 0)))
            atomic = " {atomic}" * (kind == "update" and "int" in self.dtype and self.chance(0.15))
            self.lines.append(f"{target} {'+=' if kind == 'update' else '='} {value}{atomic}")
        elif kind == "recurrence":
            name, rank = self.given(self.fresh("u")), max(len(scope), 1)
            near = [self.index(loop, [loop]) for loop in scope] or ["1"]
            here = ", ".join(loop.name for loop in scope) or "0"
            self.lines.append(f"{name}[{here}] = 2*{name}[{', '.join(near)}] + {value}")
            self.written[name] = rank
        elif kind == "branch":
            target = self.target(scope, scope)
            self.lines += [f"if {self.condition(scope)}", f"{target} = {value}"]
            self.lines += ["else", f"{target} = {self.atom(scope)}"] * self.chance(0.5) + ["end"]
        elif kind == "special" and scope:
            self.special(scope, value)
        else:
            self.lines.append(f"{self.target(scope, scope)} = {value}")

    def special(self, scope, value):
        """The features that need a statement of a form of their own."""
        kind = self.weighted(
            scatter=2 * (not self.affine),
            counted=2 * (not self.affine),
            argmin=self.real,
            prefix=1,
            segmented=0.5,
            ordered=1,
            barrier=1,
        )
        target, last = self.target(scope, scope), scope[-1].name
        self.lines.append(f"{target} = {value}")
        if kind == "scatter":
            name = self.given(self.fresh("bins"), "int32")
            self.shapes[name] = "5"
            place = f"{name}[{self.given('ix', 'int32')}[{last}]]"
            self.lines.append(f"{place} += {last} + 1{' {atomic}' * self.chance(0.5)}")
        elif kind == "counted":
            count, loop = self.fresh("count"), self.fresh("k")
            self.shapes[self.given("g")] = "5"
            self.reductions.append(Loop(loop, f"0 <= {{0}} < {count}"))
            self.lines.append(f"<int32> {count} = min({self.given('cnt', 'int32')}[{last}], 5)")
            self.lines.append(f"{target} += sum({loop}, g[{loop}])")
        elif kind == "argmin":
            loop, place = self.fresh("k"), self.given(self.fresh("where"), "int32")
            self.reductions.append(Loop(loop, "0 <= {0} < 4"))
            here = target[target.index("[") :]
            search = f"argmin({loop}, {self.given('E')}[{last}, {loop}], {loop})"
            self.lines.append(f"{self.given(self.fresh('least'))}{here}, {place}{here} = {search}")
        elif kind == "segmented":
            loop, here = self.fresh("k"), target[target.index("[") :]
            self.reductions.append(Loop(loop, f"0 <= {{0}} <= {last}"))
            terms = f"{loop}, {self.given('a')}[{loop}], {self.given('d', 'int32')}[{loop}] > 1"
            part, flag = self.given(self.fresh("part")), self.given(self.fresh("flag"), "bool")
            results = f"{part}{here}, {flag}{here}"
            self.lines.append(f"{results} = reduce(segmented(sum), {terms})")
        elif kind == "prefix":
            loop = self.fresh("k")
            self.reductions.append(Loop(loop, f"{scope[-1].start} <= {{0}} <= {last}"))
            self.lines.append(
                f"{self.target(scope, scope)} = sum({loop}, {self.given('a')}[{loop}])"
            )
        elif kind == "ordered":
            first = self.fresh("first")
            self.lines[-1] += f" {{dep={first}}}"
            self.lines.append(f"{target} = {self.atom(scope)} {{id={first}}}")
        else:
            self.lines.append("... lbarrier")

    def block(self, scope, pending):
        known = len(self.temporaries)
        if not pending:
            for _ in range(self.rng.choice([1, 1, 1, 2])):
                self.statement(scope)
        else:
            total = self.fresh("total") if self.chance(0.12) else None
            if total:
                self.lines.append(
                    f"<{self.dtype}> {total} = {self.rng.choice(['0', self.atom(scope)])}"
                )
            elif self.chance(0.12):
                self.statement(scope)
            inner = [*scope, pending[0]]
            self.lines.append(f"for {pending[0].name}")
            self.block(inner, pending[1:])
            if total:
                self.lines.append(f"{total} += {self.value(inner, 1)}")
            self.lines.append("end")
            if total:
                self.lines.append(f"{self.target(scope, scope)} = {total}")
        del self.temporaries[known:]

    def nest(self, names, like):
        """Write a nest, and give its loops. It may have the same bounds as the loops `like`."""
        loops = []
        for name in names[: len(like) or self.rng.choice(self.depths)]:
            loops.append(self.loop(name, loops))
        for number, model in enumerate(like):
            if not words(model.bounds) & {other.name for other in like}:
                loops[number] = Loop(names[number], model.bounds, model.start)
        self.reductions = []
        self.block([], loops)
        self.add_domain([*loops, *self.reductions])
        return loops

    def add_domain(self, loops):
        if loops:
            bounds = " and ".join(loop.bounds.format(loop.name) for loop in loops)
            self.domains.append(f"{{[{', '.join(loop.name for loop in loops)}]: {bounds}}}")

    def arguments(self):
        """Write the kernel, and give the arguments of `make_kernel`."""
        loops = []
        for number in range(self.rng.choice(self.nests)):
            if number and self.chance(0.08):
                self.lines.append("... gbarrier")
            loops = self.nest(LOOPS[number], loops if self.chance(0.6) else [])
        blocks = any(line.startswith(("if", "with", "...", "<", "for z")) for line in self.lines)
        if not (blocks or self.reuses_names) and self.chance(0.3):
            # Without blocks, each statement lies in the loops that it mentions.
            self.lines = [line for line in self.lines if not line.startswith(("for", "end"))]
        arguments = self.taken()
        if self.chance(self.open_share):
            self.leave_open(arguments)
        if "< n" in "".join(arguments["domains"]) and self.chance(0.15):
            arguments["assumptions"] = self.rng.choice(["n >= 1", "n mod 2 = 0", "n <= 9"])
        return arguments

    def taken(self):
        """The arguments for what has been written so far. What follows is another kernel."""
        used, rules = words(" ".join([*self.lines, *self.domains])), []
        for name, rule in reversed(self.rules.items()):
            if name in used:
                used |= words(rule)
                rules.insert(0, rule)
        arguments = {
            "domains": self.domains,
            "instructions": "\n".join([*rules, *self.lines]),
            "dtypes": {name: dtype for name, dtype in self.dtypes.items() if name in used},
            "shapes": {name: shape for name, shape in self.shapes.items() if name in used},
            "open": {},
        }
        self.domains, self.lines = [], []
        return arguments

    def leave_open(self, arguments):
        """Take the types from some inputs, and from outputs that are only assigned."""
        dtypes, text = arguments["dtypes"], arguments["instructions"]
        share = self.rng.choice([0.5, 1])
        for name in [name for name in dtypes if self.chance(share)]:
            if name.isalpha():
                dtype = dtypes.pop(name)
                number = name == "alpha" and "complex" not in dtype and self.chance(0.8)
                arguments["open"][name] = re.sub(r"^[ub]|\d", "", dtype) if number else dtype
            elif name.startswith("flag"):
                continue  # The manual gives no type to the second result of a segmented sum.
            elif len(uses := re.findall(rf"\b{name}\b(\[[^]]*\] = )?", text)) == 1 and uses[0]:
                del dtypes[name]

    def parts(self):
        """Two kernels to fuse. The second may read what the first writes, in loops so named."""
        loops = self.nest(LOOPS[0], [])
        first = self.taken()
        self.counts = {name: count for name, count in self.counts.items() if name not in "st"}
        self.part, self.handed_on = 1, set(self.written)
        if self.chance(0.5):
            self.nest(LOOPS[1], loops if self.chance(0.6) else [])
        else:
            self.reductions = []
            self.block([], loops)
            self.add_domain([*loops, *self.reductions])
        return [first, self.taken()]
