"""Laws of algebra that lead from one sequential kernel to another, where no schedule does."""


class Unlawful(Exception):
    """The law does not apply to the kernel. The message says why."""


def require(condition: object, otherwise: str) -> None:
    """Go on only if the condition holds."""
    if not condition:
        raise Unlawful(otherwise)
