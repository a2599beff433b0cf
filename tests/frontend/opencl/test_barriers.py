"""A written barrier is passed just where the source passes it: no more often, and no less."""

import pytest

import xfbench as xb

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
STRIDED = ["k = 0; k < n; k += 8", "k = g; k < n; k += 2", "k = n; k > 0; k -= 3"]
MAYBE_EMPTY = ["k < n", "k < g", "k < min(n, 1)", "k < n/4", "k < n % 4"]
RACES = [
    *(f"for ({head}) {{ t[l] = a[k + l]; WAIT s += t[7 - l]; }}" for head in STRIDED),
    *(f"t[l] = 1; for (k = 0; {end}; k++) {{ WAIT s++; }} s += t[7 - l];" for end in MAYBE_EMPTY),
    "t[l] = 1; if (n > 3) WAIT s = t[7 - l];",
    "t[l] = 1; if (g == 0) { s = 1; WAIT } s += t[7 - l];",
    "for (k = 0; k < n; k++) { t[l] = k; WAIT s += t[7 - l]; if (k % 2) WAIT }",
    "for (k = 0; k < n; k++) { t[l] = k; WAIT s += t[7 - l]; if (k + 2 < n) WAIT }",
    "for (k = 1; k < 4; k *= 2) { __local float u[8]; u[l] = k; WAIT s += u[7 - l]; }",
]
RIGHT = [
    *(f"for ({head}) {{ t[l] = a[k + l]; WAIT s += t[7 - l]; WAIT }}" for head in STRIDED),
    "t[l] = 1; for (k = 0; k < 4; k++) { WAIT if (k < n) s++; } s += t[7 - l];",
    "t[l] = 1; if (n > 3) WAIT if (n > 5) s = t[7 - l];",
    "if (g == 0) { t[l] = 1; WAIT s = t[7 - l]; }",
    "for (k = 0; k < n; k++) { t[l] = k; WAIT s += t[7 - l]; if (k + 1 < n) WAIT }",
    "for (k = 0; k < n; k++) { if (k % 2) t[l] = k; WAIT if (k % 2) s += t[7 - l]; }",
]


def read(body: str) -> xb.Kernel:
    source = f"""__kernel void f(int n, __global float *a, __global float *o) {{
      __local float t[8];
      int l = get_local_id(0), g = get_group_id(0), k;
      float s = a[n];
      {body}
      o[8*g + l] = s;
    }}"""
    return xb.from_opencl(source, [16], [8], defines={"WAIT": "barrier(CLK_LOCAL_MEM_FENCE);"})


@pytest.mark.parametrize("body", RACES)
def test_a_barrier_that_is_not_passed_orders_nothing(body):
    (finding, *_) = xb.prove(read(body)).findings
    assert (finding.kind, finding.blame) == ("race", "script")


@pytest.mark.parametrize("body", RIGHT)
def test_a_barrier_that_is_passed_orders(body):
    assert xb.prove(read(body)).status == "proved"


def test_a_strided_loop_with_barriers_keeps_its_stride():
    assert "k += 8" in str(xb.generate_opencl(read(RIGHT[0])))
