"""Random stencils in a time loop, which the other writers make too rarely."""

TIME = "time"


class StencilWriter:
    """Sweeps over one or two axes: between two arrays, in place, or along an axis for time."""

    affine = True

    def __init__(self, rng):
        self.rng, self.rank = rng, rng.choice([1, 1, 2])
        self.domains = [f"{{[{TIME}]: {rng.randint(0, 1)} <= {TIME} < m}}"]
        self.rules = []

    def chance(self, probability):
        """Certain, which only says that this is one kernel and no pair to fuse."""
        return True

    def sweep(self, number, target, sources):
        """`target` and `sources` have `{}` for a point."""
        rng, radius = self.rng, self.rng.randint(0, 2)
        loops = [f"{name}{number}" for name in "ij"[: self.rank]]
        for loop in loops:
            self.domains.append(f"{{[{loop}]: {radius} <= {loop} < n + {rng.randint(1, 2)}}}")

        def near(source):
            offsets = (rng.randint(-radius, radius) for _ in loops)
            return source.format(", ".join(map("{} + {}".format, loops, offsets)))

        terms = [near(source) for source in rng.choices(sources, k=rng.randint(1, 3))]
        terms += rng.choice([[], [], [TIME], [near("w[{}]")]])
        if rng.random() < 0.2:
            self.rules.append(f"term{number}(scale) := scale*{terms[0]}")
            terms[0] = f"term{number}(2)"
        value, cell = rng.choice([" + ", " - "]).join(terms), target.format(", ".join(loops))
        body = rng.choice(
            [
                *[[f"{cell} = {value}"]] * 4,
                [f"<> s{number} = {value}", f"{cell} = s{number}*s{number}"],
                [f"if {near('w[{}]')} > 0", f"{cell} = {value}", "end"],
            ]
        )
        return [f"for {', '.join(loops)}", *body, "end"]

    def arguments(self):
        a, b, grid = "u[{}]", "v[{}]", ", ".join(["n + 4"] * self.rank)
        now, old, older = (f"u[{TIME} + {level}, {{}}]" for level in (2, 1, 0))
        even, odd = (f"u[({TIME} + {level}) % 2, {{}}]" for level in (0, 1))
        sweeps, levels = self.rng.choice(
            [
                ([(b, [a]), (a, [b])], ""),
                ([(b, [a]), (a, [b]), (b, [a])], ""),
                ([(a, [a])], ""),
                ([(now, [old, older])], "m + 2, "),
                ([(b, [old]), (now, [b])], "m + 2, "),
                ([(odd, [even])], "2, "),
            ]
        )
        lines = [line for n, sweep in enumerate(sweeps) for line in self.sweep(n, *sweep)]
        text = "\n".join([*self.rules, f"for {TIME}", *lines, "end"])
        names = [name for name in "uvw" if f"{name}[" in text]
        return {
            "domains": self.domains,
            "instructions": text,
            "dtypes": dict.fromkeys(names, "int32"),
            "shapes": {name: levels * (name == "u") + grid for name in names},
            "open": {},
        }
