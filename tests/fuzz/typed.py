"""The emitted code on real data, each node in its own type: `xb.run` without a compiler."""

import numpy as np

import xfbench as xb
from tests.fuzz import arithmetic
from tests.fuzz.scripts import PROOF_SECONDS, Bug
from tests.fuzz.simulator import LATENT, Device, TooLong
from xfbench.backends import build
from xfbench.ir.expr import Access, Binary, Call, Cast, Const, Select, Unary, Var
from xfbench.runtime import bind, interpret, require_valid_indices
from xfbench.verify import prove_state


def _applied(op, numbers, dtype):
    if op in arithmetic.COMPARISONS:
        return arithmetic.COMPARISONS[op](*numbers)
    if op == "not" or (op == "~" and dtype == "bool"):
        return not numbers[0]
    if op in ("isnan", "isinf"):
        return bool(getattr(np, op)(numbers[0]))
    if op == "fma":
        return _applied("+", [_applied("*", numbers[:2], dtype), numbers[2]], dtype)
    if dtype.is_inexact:
        return arithmetic.call(op, numbers, dtype.value)
    if dtype == "index":
        return arithmetic.WHOLE[op](*numbers)  # Keeping it from overflow is the printer's job.
    values = [(number, 0) for number in numbers]
    number, _ = arithmetic.whole(op, values, "int" if dtype == "bool" else dtype.value)
    return bool(number) if dtype == "bool" else number


class TypedDevice(Device):
    def __init__(self, code, call):
        self.data = {**call.arrays, **call.scalars}
        super().__init__(code, call.sizes, budget=6000)

    def initial(self, name, index):
        if name not in self.data or (index and "bounds" in self.faults):
            return 0
        return self.data[name][index].item()

    def store(self, place, value):
        self.memory[self.cell(*place, True)] = value

    def atomic_value(self, node, place, env):
        self.updating = place
        return self.value(node.value, env)

    def value(self, expr, env):
        match expr:
            case Var(name):
                return env[name]
            case Const(value):
                return value
            case Access():
                return self.read(*self.place(expr, env))
            case Cast(dtype, operand):
                types = operand.dtype.stored.value, dtype.stored.value
                return arithmetic.converted((self.value(operand, env), 0), *types)[0]
            case Select(condition, then, otherwise):
                return self.value(then if self.value(condition, env) else otherwise, env)
            case Binary("and", left, right):
                return self.value(left, env) and self.value(right, env)
            case Binary("or", left, right):
                return self.value(left, env) or self.value(right, env)
            case Binary(op, left, right):
                parts = left, right
            case Unary(op, operand):
                op, parts = "negative" if op == "-" else op, [operand]
            case Call(op, parts):
                pass
        return _applied(op, [self.value(part, env) for part in parts], expr.dtype)

    def outputs(self):
        found = {}
        for name, array in self.kernel.arrays.items():
            if array.is_output:
                blank = np.zeros([max(0, n) for n in self.shapes[name]], array.dtype.numpy)
                found[name] = np.array(self.data.get(name, blank))
        for (name, index), value in self.results().items():
            found[name][index] = value
        return found


def run_code(code, kernel, given):
    """The outputs of `code`, right or wrong; None if that takes too long."""
    try:
        with np.errstate(all="ignore"):
            device = TypedDevice(code, bind(kernel, given))
    except TooLong:
        return None
    faults = [f"{f.kind}: {f.detail}" for f in device.faults.values() if f.kind not in LATENT]
    if "bounds" in device.faults:
        require_valid_indices(bind(kernel, given))
    if faults:
        raise Bug("proved, but at fault on the oracle's data", f"{given}\n{'; '.join(faults)}")
    return device.outputs()


def _proved_for(kernel, given):
    """As in `xb.run`, the kernel takes its open types from the data, and must be proved in them."""
    typed = bind(kernel, given).kernel
    if typed is not kernel and prove_state(typed, PROOF_SECONDS).status != "proved":
        raise xb.RefutedError("It is not proved in the types of this data.")
    return typed


def run(kernel, given):
    typed = _proved_for(kernel, given)
    return run_code(build(typed), typed, given)


def interpreted(kernel, given):
    _proved_for(kernel, given)
    return interpret(kernel, given)
