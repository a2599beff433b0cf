"""Results from the reference interpreter, which needs no compiler."""

from xfbench.runtime.calls.arguments import bind
from xfbench.runtime.interpreter import execute


def outputs(kernel, **data):
    call = bind(kernel, data)
    return execute(call.kernel, call.arrays, call.values).values


def computed(kernel, **data):
    """The outputs as lists."""
    return {name: array.tolist() for name, array in outputs(kernel, **data).items()}
