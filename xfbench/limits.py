"""Limits on input, set well above real use. docs/limits.md lists them for users."""

from xfbench.errors import LimitError

TEXT_CHARACTERS = 500_000
NAME_CHARACTERS = 200
EXPRESSION_DEPTH = 200
CONDITIONS = 200
CASES = 512
BRANCH_CASES = 16_384
DIVISIONS = 16
EXPRESSION_NODES = 50_000
STATEMENTS = 2_000
LOOP_DEPTH = 48
AXES = 64
INDEX_BITS = 128
STEPS = 2_000
ARGUMENT_BITS = 4_096
#: Times a step's argument, this stays below the 4,300 digits that Python will print.
NUMBER_BITS = 8_192
ARGUMENT_ITEMS = 100_000
RECIPE_BYTES = 20_000_000
RECIPE_DEPTH = 32
RECIPE_STATES = 10_000
MEASUREMENTS_OF_A_STATE = 64
CHUNKS = 128
UNROLLED_STATEMENTS = 65_536
#: Past these a view draws a part, and says so.
PLOTTED_POINTS = 4_096
PLOTTED_ARROWS = 1_000
GRAPH_EDGES = 400
GRAPH_STATEMENTS = 400
#: A worker that has grown by this much since its first call is replaced. islpy 2026.2 leaks 32
#: bytes for each argument that isl consumes, which comes to about 100 kB for a proof.
WORKER_GROWTH_BYTES = 2**27
#: The same for a worker that holds a driver, whose compiler alone takes more than that.
DRIVER_GROWTH_BYTES = 2**29


def enforce(what: str, amount: int, limit: int) -> None:
    """Refuse `amount` if it is past `limit`."""
    if amount > limit:
        raise LimitError(f"{what} is {amount:,}; the limit is {limit:,}.")
