"""Random pipelines over an n by m image: stencils, reductions along rows, and what uses those."""

from tests.fuzz.kernels import Writer

#: Operators on pairs, and their starts. Only the first two may take their terms in any order.
OPERATORS = [
    ("(p + r, q + s + p*r)", "(0, 0)"),
    ("(p*r - q*s, p*s + q*r)", "(1, 0)"),
    ("(p*r, q*r + s)", "(1, 0)"),
    ("(p + r, q + s)", "(0, 1)"),
]
#: Terms in a score, its maximum and a pixel. The last has no repair.
WEIGHTS = ["exp({0} - {1})", "exp(2*({0} - {1}))*{2}", "{2}/exp({1} - {0})", "({0} - {1})**2"]


class PipelineWriter(Writer):
    """Each stage has loops of its own, and reads any of the stages before it."""

    def __init__(self, rng):
        super().__init__(rng)
        self.dtype = rng.choice(["int32", "int32", "float64", "float64", "float64", "float16"])
        self.mixture, self.affine = (self.dtype,), True
        self.images, self.rows = [self.given("a")], []
        self.shapes["a"] = "n, m"
        self.more = {"fold": 3} if self.dtype == "int32" else {"softmax": 4}

    def near(self, loop, size):
        offset = self.rng.choice([0, 0, 0, 1, -1, 2])
        return f"min(max({loop} + {offset}, 0), {size} - 1)" if offset else loop

    def pixel(self, i, j):
        """An expression in the stages so far."""
        parts = [f"{self.images[-1]}[{i}, {j}]"]
        if self.chance(0.4):
            parts.append(
                f"{self.rng.choice(self.images)}[{self.near(i, 'n')}, {self.near(j, 'm')}]"
            )
        if self.rows and self.chance(0.8):
            parts.append(f"{self.rng.choice(self.rows)}[{i}]")
        return self.rng.choice([" + ", " - ", "*"]).join(parts)

    def stage(self, number, is_last):
        i, j = f"i{number}", f"j{number}"
        kind = (
            "image" if is_last else self.weighted(image=3, row=3, update=2, stencil=2, **self.more)
        )
        name = f"t{number}"
        start = "" if is_last or self.chance(0.15) else "<> "
        self.domains.append(f"{{[{i}, {j}]: 0 <= {i} < n and 0 <= {j} < m}}")
        loops = [i] if kind in ("row", "fold", "softmax") else [i, j]
        self.lines += [f"for {loop}" for loop in loops[: 1 if kind == "update" else 2]]
        if kind == "row":
            op = self.rng.choice(["sum", "sum", "max"])
            self.lines.append(f"{start}{name}[{i}] = reduce({op}, {j}, {self.pixel(i, j)})")
        elif kind == "fold":
            operator, first = self.rng.choice(OPERATORS)
            self.lines.insert(0, f"op{number}(p, q, r, s) := {operator}")
            fold = f"reduce(op{number}, {j}, ({self.pixel(i, j)}, a[{i}, {j}]), {first})"
            self.lines.append(f"u{number}[{i}], {name}[{i}] = {fold}")
        elif kind == "softmax":
            score, top = f"sin({self.pixel(i, j)})", f"top{number}[{i}]"
            weight = self.rng.choice(WEIGHTS).format(score, top, f"a[{i}, {j}]")
            self.lines.append(f"<> {top} = reduce(max, {j}, {score})")
            self.lines.append(f"{start}{name}[{i}] = reduce(sum, {j}, {weight})")
        elif kind == "update":
            self.lines += [f"{start}{name}[{i}] = 0*{self.given('c')}", f"for {j}"]
            self.lines += [f"<> d{number} = {self.pixel(i, j)}", f"{name}[{i}] += d{number}"]
        elif kind == "stencil":
            last = self.images[-1]
            below = f"({last}[{i} + 1, {j}] if {i} + 1 < n else 0)"
            self.lines.append(f"{start}{name}[{i}, {j}] = {last}[{i}, {j}] + {below}")
        else:
            self.lines.append(f"{start}{name}[{i}, {j}] = {self.pixel(i, j)} + 1")
        self.lines += ["end"] * len(loops)
        (self.images if kind in ("image", "stencil") else self.rows).append(name)

    def arguments(self):
        count = self.rng.randint(2, 4)
        for number in range(count):
            self.stage(number, number == count - 1)
        return self.taken()
