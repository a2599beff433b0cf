from dataclasses import replace

import pytest

import xfbench as xb
from xfbench.ir.expr import Access, Const, Constraint, Var
from xfbench.ir.types import DType
from xfbench.ir.wellformed import check_well_formed

KERNEL = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i] {id=s}", dtypes={"a": "float32"})
(STATEMENT,) = KERNEL.statements
READ = STATEMENT.value


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"value": READ + Const(1)}, "wrongly typed"),
        ({"value": Const(1)}, "type of its target"),
        ({"value": Const(0.1, DType.FLOAT32)}, "wrongly typed"),
        ({"value": replace(READ, name="b")}, "wrongly typed"),
        ({"value": replace(READ, indices=())}, "wrongly typed"),
        ({"value": replace(READ, indices=(Access("a", (), DType.INT32),))}, "wrongly typed"),
        ({"value": replace(READ, indices=(Var("j"),))}, "'j' has no value"),
        ({"domain": (Constraint(Var("i")),)}, "no truth value"),
        ({"nest": ("i", "i")}, "twice"),
        ({"nest": ("i", "a")}, "names two things"),
    ],
)
def test_a_fault_is_found(change, fault):
    check_well_formed(KERNEL)
    with pytest.raises(AssertionError, match=fault):
        check_well_formed(replace(KERNEL, statements=(replace(STATEMENT, **change),)))
