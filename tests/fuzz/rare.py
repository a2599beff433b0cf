"""The language's rarer features, for a share of the random kernels."""

import re

from tests.fuzz.kernels import BY_NAME, LOOPS, SIZES, Loop, Writer

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FLOAT_FUNCTIONS = (
    *("sqrt", "rsqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin"),
    *("cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("atanh", "erf", "erfc", "tgamma", "lgamma", "floor", "ceil", "trunc", "rint", "hypot"),
    *("copysign", "fmod", "fma"),
)
#: An argument that is in the function's domain and keeps its value moderate.
ARGUMENTS = {
    **dict.fromkeys(("sqrt", "rsqrt", "log", "log2", "log10", "log1p", "acosh"), "abs({0}) + 2"),
    **dict.fromkeys(("asin", "acos", "atanh", "tan"), "tanh({0})/2"),
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "cosh"), "atan({0})"),
    **dict.fromkeys(("tgamma", "lgamma"), "tanh({0}) + 4"),
    **dict.fromkeys(("atan2", "hypot", "copysign", "fmod"), "{0}, abs({1}) + 1"),
    "fma": "{0}, {1}, 2",
}
FLOAT_FORMS = [
    *(f"{name}({ARGUMENTS.get(name, '{0}')})" for name in FLOAT_FUNCTIONS),
    *("({1} if isnan({0}) or isinf({1}) else 1.5f)", "(abs({0}) + 1)**0.5", "({0} // 2)"),
    *("({0} % 3)", "({0}/(abs({1}) + 1))", "float32({0})", "float64({0})", "round({0})"),
    *("float16({0})", "bfloat16({0})"),
]
INTEGER_FORMS = [
    *("({0} ^ {1})", "({0} | {1})", "(~{0})", "({0} << 2)", "({0} >> ({1} & 3))", "({0}**3)"),
    *("({0} // {1})", "({0} % {1})", "uint8({0})", "int64({0})", "int32({0})"),
]
REAL_FORMS = [
    *("sign({0})", "(-{0})", "({0}*(0 < {1} <= 2))", "({0}*(not {1} > 1))"),
    "clamp({0}, 1, 3)",
    *(f"({{0}} + ({{0}} {op} {{1}}))" for op in COMPARISONS),
]
COMPLEX_FORMS = [
    *("real({0})", "imag({0})", "abs({0})", "(2j*{0})", "(-{0})", "({0}**2)", "exp(1j*real({0}))"),
    *("conj({0})", "({0}/(abs({1}) + 1j))", "sqrt(abs({0}) + 1j)"),
]
BOUNDS = [
    "0 <= {0} < N and (exists e: {0} = 3e)",
    "0 <= {0} < ceil(N/2)",
    "0 <= {0} <= floor(N/3)",
    "max(0, N - 3) <= {0} < min(N, 7)",
    "0 <= {0} < N and {0} != 1",
    "0 <= {0} < N and ({0} > 2 implies {0} mod 2 = 0)",
    "0 <= {0} < max(n, m)",
    "0 <= {0} < 17",
]
RANGES = ("n", "1, n, 2", "n - 1, -1, -1", "m, 0, -2", "min(n, 3)", "n // 2, n", "2, 9, 3")
#: Names that OpenCL, isl or Python reserves, and others that are not ASCII.
RENAMINGS = {
    **{"i": "ι", "j": "local", "p": "half", "q": "mod", "x": "int", "k0": "κ", "k1": "lambda"},
    **{"a": "float4", "b": "kernel", "A": "Σ", "E": "restrict", "o0": "double", "alpha": "α"},
    **{"s0": "M_E_", "t0": "global", "u0": "温度", "f": "step"},
}
TYPES = (
    *(("uint8",), ("uint64",), ("int16",), ("complex128",), ("int8", "int32")),
    *(("float32", "complex64"), ("int32", "uint32", "int64")),
)


class RareWriter(Writer):
    def __init__(self, rng):
        super().__init__(rng)
        self.in_rule = 0
        if self.chance(0.3):
            self.mixture = rng.choice(TYPES)
            self.dtype = self.mixture[-1]

    def given(self, name, dtype=None):
        # A complex value cannot be stored in a real array.
        is_input = name.isalpha()
        return super().given(name, dtype or (None if self.real or is_input else self.dtype))

    def loop(self, name, outer):
        if self.chance(0.25):
            return Loop(name, self.rng.choice(BOUNDS).replace("N", self.rng.choice(SIZES)))
        return super().loop(name, outer)

    def atom(self, scope):
        kind = self.weighted(usual=12, cube=2, call=4, flag=1, number=bool(scope), flat=0.3)
        if kind == "flat" and len(scope) < 3 and not self.in_rule:
            return self.flat_sum()
        if kind == "cube":
            return self.element(self.given("T"), 3, scope)
        if kind == "call":
            return self.call(super().atom(scope), scope)
        if kind == "flag":
            return f"({super().atom(scope)}*{self.element(self.given('mask', 'bool'), 1, scope)})"
        if kind == "number":
            loop = self.rng.choice(scope).name
            return f"({super().atom(scope)} + {self.dtype}(({loop} - 3) // 2))"
        return super().atom(scope)

    def call(self, argument, scope):
        own = INTEGER_FORMS if "int" in self.dtype else FLOAT_FORMS
        forms = [*own, *REAL_FORMS] if self.real else COMPLEX_FORMS
        # uint64 and a signed type promote to a float, which bit operations do not take.
        forms = [form for form in forms if self.dtype != "uint64" or not form.startswith("int")]
        return self.rng.choice(forms).format(argument, super().atom(scope))

    def flat_sum(self):
        """A sum over a matrix that is stored flat, as in C."""
        row, column = self.fresh("k"), self.fresh("k")
        self.reductions += [Loop(row, "0 <= {0} < n"), Loop(column, "0 <= {0} < m")]
        self.shapes[self.given("F")] = "n*m"
        return f"sum([{row}, {column}], F[{row}*m + {column}])"

    def reduction(self, scope, depth):
        """Some count only as true or false, and some meet a factor of a wider type."""
        total, kind = super().reduction(scope, depth), self.weighted(usual=8, truth=1, wider=1)
        if kind == "usual" or not self.real:
            return total
        if kind == "truth":
            return f"(2 if {total} else 3)"
        wide = "int64" if "int" in self.dtype else "float64"
        return f"({total}*{self.element(self.given('W', wide), 1, scope)})"

    def condition(self, scope):
        first = super().condition(scope)
        forms = ["{0}", "{0}", "not ({0})", "({0}) and ({1})", "({0}) or ({1})"]
        return self.rng.choice(forms).format(first, super().condition(scope))

    def statement(self, scope):
        kind = self.weighted(
            usual=12,
            compound=2,
            chain=2,
            option=1,
            scalar=1,
            range=1,
            table=bool(scope),
            rows=2 * (bool(scope) and not self.affine),
            argmax=bool(scope) and self.real,
        )
        if kind == "usual":
            super().statement(scope)
        else:
            getattr(self, f"write_{kind}")(scope, self.value(scope))

    def write_compound(self, scope, value):
        op = self.rng.choice(["-=", "*=", *["|=", "^=", "&="] * ("int" in self.dtype)])
        self.lines.append(f"{self.target(scope, scope[: self.rng.randint(0, 2)])} {op} {value}")

    def write_chain(self, scope, value):
        target = self.target(scope, scope)
        self.lines += [f"if {self.condition(scope)}", f"{target} = {value}"]
        self.lines += [f"elif {self.condition(scope)}", f"{target} += {self.atom(scope)}"]
        self.lines += ["else", f"{target} = 1"] * self.chance(0.5) + ["end"]

    def write_option(self, scope, value):
        self.lines += [f"with {{tags=marked, if={self.condition(scope)}}}"]
        self.lines += [f"{self.target(scope, scope)} = {value}", "end"]

    def write_scalar(self, scope, value):
        self.lines.append(f"{self.given(self.fresh('result'))} += {value}")

    def write_range(self, scope, value):
        """A recurrence, so that the order of the iterations matters."""
        loop, target = self.fresh("z"), self.target(scope, scope)
        self.lines += [f"for {loop} in range({self.rng.choice(RANGES)})"]
        self.lines += [f"{target} = 2*{target} + {self.given('a')}[{loop}]*{value}", "end"]

    def write_table(self, scope, value):
        name, loop = self.fresh("table"), self.rng.choice(scope).name
        self.lines.append(f"<{self.dtype}> {name} = {self.rng.sample(range(9), 3)}")
        self.lines.append(f"{self.target(scope, scope)} = {name}[{loop} % 3]*{value}")

    def write_rows(self, scope, value):
        """As a row of a sparse matrix: both ends of the sum are read from data."""
        loop, row, starts = self.fresh("k"), scope[-1].name, self.given("ixptr", "int32")
        self.shapes[self.given("g")] = "5"
        self.reductions.append(Loop(loop, f"{starts}[{row}] <= {{0}} < {starts}[{row} + 1]"))
        self.lines.append(f"{self.target(scope, scope)} = {value} + sum({loop}, g[{loop}])")

    def write_argmax(self, scope, value):
        loop, here = self.fresh("k"), ", ".join(outer.name for outer in scope)
        self.reductions.append(Loop(loop, f"0 <= {{0}} <= {self.rng.choice(SIZES)}"))
        place = f"{self.given(self.fresh('where'), 'int32')}[{here}]"
        self.lines.append(f"{place} = argmax({loop}, {self.given('E')}[{scope[-1].name}, {loop}])")
        self.lines.append(f"{self.target(scope, scope)} = {value}")

    def arguments(self):
        arguments = super().arguments()
        if not self.reuses_names and self.chance(0.4):
            arguments = _starting_below_zero(arguments, self.rng.choice(LOOPS[0][:2]))
        return _renamed(arguments, self.renamings())

    def renamings(self):
        return RENAMINGS if self.chance(0.3) else {}


def _starting_below_zero(arguments, loop):
    """The same kernel, with `loop` counting from 3 lower."""

    def shifted(text):
        return re.sub(rf"(?<!for )(?<![\w.]){loop}\b", f"({loop} + 3)", text)

    parts = (domain.partition(":") for domain in arguments["domains"])
    domains = [head + colon + shifted(bounds) for head, colon, bounds in parts]
    return {**arguments, "domains": domains, "instructions": shifted(arguments["instructions"])}


def _renamed(arguments, renamings):
    def renamed(text):
        return re.sub(r"\w+", lambda word: renamings.get(word[0], word[0]), text)

    return {
        **arguments,
        "domains": [renamed(domain) for domain in arguments["domains"]],
        "instructions": renamed(arguments["instructions"]),
        **{key: {renamed(n): v for n, v in arguments[key].items()} for key in BY_NAME},
    }
