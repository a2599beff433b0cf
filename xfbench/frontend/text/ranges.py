"""`for i in range(...)`: a loop that brings its own domain."""

from xfbench.frontend.text.fractions import opaque
from xfbench.frontend.text.sets import Domain
from xfbench.ir.affine import integer_value, is_affine, simplify
from xfbench.ir.expr import ONE, ZERO, Expr, RuleCall, Var, compare, extremum, in_range
from xfbench.ir.places import Place
from xfbench.ir.traverse import rewrite, variable_names


def read_range(loop: str, call: Expr, place: Place) -> tuple[Domain, Expr]:
    """The domain of `loop`, and the value of Python's counter. A backward loop counts rounds."""
    if not (isinstance(call, RuleCall) and call.name == "range" and 1 <= len(call.args) <= 3):
        raise place.error("A loop runs over `range(stop)` or `range(start, stop, step)`.", "in")
    given = [rewrite(argument, _with_extrema) for argument in call.args]
    start, stop, by = (ZERO, *given, ONE) if len(given) == 1 else (*given, ONE)[:3]
    for end in (start, stop):
        if not is_affine(opaque(end), variable_names(opaque(end))):
            raise place.error(f"The bound `{end}` is not affine.", "range")
    step, counter = integer_value(simplify(by)), Var(loop)
    if not step:
        raise place.error("The step of a range is a whole number other than 0.", "range")
    if step < 0:
        value = simplify(start + step * counter)
        return Domain((loop,), (compare(0, "<=", counter), compare(stop, "<", value)), place), value
    strided = [compare(simplify(counter - start) % step, "==", 0)] if step > 1 else []
    return Domain((loop,), (*in_range(counter, start, stop), *strided), place), counter


def _with_extrema(node: Expr) -> Expr:
    if isinstance(node, RuleCall) and node.name in ("min", "max") and len(node.args) > 1:
        return extremum(node.name, node.args)
    return node
