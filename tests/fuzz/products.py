"""Random matrix products, which are large enough for the tensor cores."""

ROWS = "row"


class ProductWriter:
    """Products in either order and layout, with what may stand in and around their sums."""

    affine = True

    def __init__(self, rng):
        self.rng = rng

    def chance(self, probability):
        """Certain, which only says that this is one kernel and no pair to fuse."""
        return True

    def arguments(self):
        choice = self.rng.choice
        rows, columns = choice(["16", "16", "32", "n + 14"]), choice(["8", "8", "16", "m + 6"])
        depth = choice(
            [
                "n",
                "m",
                "3",
                "4",
                "16",
                "n + 13",
                *[f"{ROWS} + 1", "col + 1"][: choice([0] * 7 + [2])],
            ]
        )
        a = choice([f"a[{ROWS}, k]", f"a[{ROWS}, k]", f"a[k, {ROWS}]", f"a[{ROWS} + 1, k + 2]"])
        b = choice(["b[k, col]", "b[k, col]", "b[col, k]", "b[2*k, col]", "a[k, col]"])
        dtype = choice(["float64", "float64", "float16", "bfloat16"])
        if dtype == "float64" and self.rng.random() < 0.3:
            a = choice([f"(2*{a})", f"({a} + w[k])", f"({a} if k > 1 else 0)", f"({a} + w[col])"])
        term, cell = (
            choice([f"{a}*{b}", f"{b}*{a}"]),
            choice([f"o[{ROWS}, col]", f"o[col, {ROWS}]"]),
        )
        total = f"sum(k, {term})"
        updates = [f"s = s {choice('++-')} {term}"] * (dtype == "float64")
        lines = choice(
            [
                *[[f"{cell} = {total}"]] * 3,
                [f"{cell} = max({total} + w[col], 0)"],
                [f"{cell} = {total}", f"p[{ROWS}, col] = w[{ROWS}]"],
                *[["<> s = w[col]", "for k", update, "end", f"{cell} = s"] for update in updates],
                *[["for k", f"{cell} = {cell} - {term}", "end"] for _ in updates],
            ]
        )
        text = "\n".join([f"for {ROWS}", "for col", *lines, "end", "end"])
        shapes = {"a": "2*n + m + 40, 2*n + m + 40", "b": "2*n + 2*m + 64, 2*n + m + 40"}
        shapes |= {"w": "n + m + 40"}
        names = [name for name in "abw" if f"{name}[" in text]
        bounds = f"0 <= {ROWS} < {rows} and 0 <= col < {columns} and 0 <= k < {depth}"
        return {
            "domains": [f"{{[{ROWS}, col, k]: {bounds}}}"],
            "instructions": text,
            "dtypes": dict.fromkeys(names + ["o"] * (f"= {cell}" in text), dtype),
            "shapes": {name: shapes[name] for name in names},
            "open": {},
        }
