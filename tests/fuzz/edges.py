"""Small kernels at the edges of the language: types that wrap, data that steers, rules in rules.

Each kernel draws a few of `FEATURES`, so that those it has come often enough to meet each other.
"""

from tests.fuzz.kernels import LOOPS, SIZES, Loop, Writer
from tests.fuzz.rare import RareWriter

FEATURES = ("literals", "scalars", "tests", "bounds", "indices", "rules", "updates", "names")
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
WHOLE_LITERALS = (3, 7, 100, 127, 128, 255, 256, 300, 1000, 65536, 1103515245, 2654435761, 2**32)
FLOAT_LITERALS = ("0.5", "1.5", "0.1", "1.0", "2.5f", "1e10")
#: Names that steps like to give to what they make.
MADE_NAMES = {"a": "i_inner", "b": "a_fetch", "c": "acc_k0", "A": "j_outer", "s0": "f0_0"}


class EdgeWriter(RareWriter):
    def __init__(self, rng):
        super().__init__(rng)
        self.features = set(rng.sample(FEATURES, rng.randint(1, 3)))
        whole = rng.choice([SIGNED, UNSIGNED, SIGNED + UNSIGNED[:3], SIGNED + UNSIGNED])
        self.whole = rng.sample(whole, rng.randint(1, 2))
        fractions = rng.sample(FLOATS, rng.randint(1, 2))
        self.mixture = rng.choice([self.whole] * 3 + [fractions, self.whole + fractions])
        self.dtype = self.mixture[-1]
        self.affine = not self.features & {"tests", "bounds", "indices"}
        self.depths, self.nests, self.open_share = [1, 1, 2, 2], [1, 1, 1, 2], 0.4
        #: For each rule, what it is for, its number of parameters, and the loops that it names.
        self.signatures = {}
        #: While a rule is written: how deep in rules, its users' loops, and those that it names.
        self.users, self.named = [], set()

    def has(self, feature, probability):
        return feature in self.features and self.chance(probability)

    def given(self, name, dtype=None):
        steers = dtype == "int32" and name.isalpha()
        return Writer.given(self, name, self.rng.choice(self.whole) if steers else dtype)

    def integer(self, scope):
        """An element of integer data, which may have any value of its type."""
        return self.element(self.given(self.rng.choice(["d", "e"]), "int32"), 1, scope)

    def literal(self):
        whole = "int" in self.dtype or self.chance(0.5)
        return str(self.rng.choice(WHOLE_LITERALS if whole else FLOAT_LITERALS))

    def weak(self, scope):
        """Arithmetic on what has no type of its own."""
        names = [loop.name for loop in scope] or [self.literal()]
        if self.has("scalars", 0.7):
            names = [self.given("alpha"), "alpha", "alpha", *names[:1]]
        forms = ["{0}", "({0}*{2})", "(-{0})", "({0} - {1})", "({0}*{1}*2)", "({0} + {2})", "{2}"]
        forms += ["(1.0/{0})", "({0}/2)"] * ("int" not in self.dtype)
        return self.rng.choice(forms).format(*self.rng.choices(names, k=2), self.literal())

    def loop(self, name, outer):
        if not (outer and self.has("bounds", 0.6)):
            return Writer.loop(self, name, outer)
        end = self.integer(outer) + self.rng.choice(["", "", " - 1", " + 1", "*2"])
        test = self.rng.choice(["{0} < X", "{0} < X", "{0} <= X", "X <= {0}", "X < {0}"])
        return Loop(
            name, f"0 <= {{0}} < {self.rng.choice([*SIZES, 4])} and {test}".replace("X", end)
        )

    def condition(self, scope):
        if not (scope and self.has("tests", 0.8)):
            return super().condition(scope)
        data = self.integer(scope[:-1] or scope) + self.rng.choice(["", "", "", " - 1", " + 1"])
        other = self.rng.choice([scope[-1].name] * 4 + [self.weak(scope), Writer.atom(self, scope)])
        test = f"{other} {self.rng.choice(['<', '<', '<=', '>', '>=', '==', '!='])} {data}"
        return self.rng.choice([test] * 4 + [self.element(self.given("mask", "bool"), 1, scope)])

    def place(self, scope):
        """An index from data that lies below 330."""
        if self.has("rules", 0.5):
            return self.rule_use(scope, "index")
        small = [self.element(self.given(name, "int32"), 1, scope) for name in ("ix", "ixb")]
        key, loop = self.integer(scope), self.rng.choice(scope).name
        factor = self.rng.choice(WHOLE_LITERALS)
        keys = [key, f"{key}*{factor}", f"{key}*{factor} + {loop}", f"{key} - {loop}", f"{key} + 1"]
        forms = [
            "{0}",
            "{0}",
            "64*{0} + {1}",
            "{0} - {1} + 4",
            "({2}) % 7",
            "({2}) % 300",
            "({2}) & 7",
        ]
        form = self.rng.choice([*forms, "min(max({2}, 0), 300)"])
        return form.format(*small, self.rng.choice(keys))

    def atom(self, scope):
        if scope and self.has("rules", 0.6):
            return self.rule_use(scope)
        if scope and self.has("indices", 0.4):
            self.shapes[self.given("G")] = "330"
            return f"G[{self.place(scope)}]"
        if self.has("literals", 0.25) or self.has("scalars", 0.3):
            return self.weak(scope)
        if scope and self.has("tests", 0.1):
            return f"({self.condition(scope)})"
        return super().atom(scope)

    def value(self, scope, depth=2):
        depth = min(depth, self.rng.randint(1, 2))
        if depth and (self.has("literals", 0.3) or self.has("scalars", 0.4)):
            ops = ["*", "*", "+", "-", "/", *["%", "//", ">>"] * ("int" in self.dtype)]
            left, right = self.value(scope, depth - 1), self.weak(scope)
            forms = [f"({left} {self.rng.choice(ops)} {right})", f"min({left}, {right})"]
            return self.rng.choices(forms, [5, 1])[0]
        if depth and len(scope) == 1 and not self.in_rule and self.has("names", 0.15):
            self.reuses_names, loop = True, scope[0].name
            return f"({self.atom(scope)} + sum({loop}, {self.given('b')}[{loop}]))"
        return super().value(scope, depth)

    def reduction(self, scope, depth):
        return self.atom(scope) if self.in_rule else super().reduction(scope, depth)

    def rule_use(self, scope, purpose="value"):
        names = {loop.name for loop in (self.users if self.in_rule else scope)}
        usable = [
            n for n, (p, _, free) in self.signatures.items() if p == purpose and free <= names
        ]
        if self.in_rule > 1 and not usable:
            return f"{self.given('ix', 'int32')}[{scope[0].name}]"
        reused = usable and (self.in_rule > 1 or self.chance(0.4))
        name = self.rng.choice(usable) if reused else self.new_rule(scope, purpose)
        self.named |= self.signatures[name][2]
        loops = self.rng.choices(scope, k=self.signatures[name][1])
        return f"{name}({', '.join(self.index(loop, scope) for loop in loops)})"

    def new_rule(self, scope, purpose):
        """Its parameters may be named like loops, and its body may name its users' loops."""
        choices = ["v", "vv", *LOOPS[0][:2], *(loop.name for loop in scope)]
        parameters = list(dict.fromkeys(self.rng.choices(choices, k=self.rng.choice([1, 1, 2]))))
        users = self.users if self.in_rule else scope
        free = [loop for loop in users if loop.name not in parameters and self.chance(0.6)]
        inner = [*free, *(Loop(name, "") for name in parameters)]
        outside = self.in_rule, self.temporaries, self.named
        self.in_rule, self.temporaries, self.users = self.in_rule + 1, [], users
        self.named, self.reuses_names = {loop.name for loop in free}, True
        body = self.place(inner) if purpose == "index" else self.value(inner, 1)
        name = self.fresh("f")
        self.rules[name] = f"{name}({', '.join(parameters)}) := {body}"
        self.signatures[name] = purpose, len(parameters), self.named
        self.in_rule, self.temporaries, self.named = outside
        return name

    def statement(self, scope):
        if scope and self.has("updates", 0.6):
            self.write_update(scope, self.value(scope, 1))
        elif scope and self.has("tests", 0.5):
            self.lines += [f"if {self.condition(scope)}"]
            self.lines += [f"{self.target(scope, scope)} = {self.value(scope)}", "end"]
        else:
            super().statement(scope)

    def write_update(self, scope, value):
        """Updates of all kinds may meet in one array, atomically or not."""
        loop, scatters = self.rng.choice(scope).name, self.has("indices", 0.5)
        name = self.given(f"{'bins' if scatters else 'h'}{self.rng.choice([8, 8, 9])}{self.part}")
        self.shapes |= {name: "330"} if scatters else {}
        places = ["0", "0", loop, scope[0].name, f"({loop} + 1) % 4"]
        target = f"{name}[{self.place(scope) if scatters else self.rng.choice(places)}]"
        forms = ["{0} += {1}", "{0} *= {1}", "{0} = max({0}, {1})", "{0} = min({1}, {0})"]
        forms += ["{0} -= {1}", *["{0} |= {1}", "{0} ^= {1}"] * ("int" in self.dtype)]
        atomic = self.dtypes[name][-2:] in ("32", "64") and self.chance(0.5)
        self.lines.append(self.rng.choice(forms).format(target, value) + " {atomic}" * atomic)

    def nest(self, names, like):
        if like and self.has("names", 0.6) and self.domains:
            # The same loops again, in a block of their own.
            self.reuses_names, self.reductions = True, []
            self.block([], like)
            self.add_domain(self.reductions)
            return like
        return super().nest(names, like)

    def renamings(self):
        return MADE_NAMES if self.has("names", 0.5) else super().renamings()
