"""Kernels that the tests of recipes, exports, goals and the command line share."""

import xfbench as xb
from tests.views.kernels import matmul
from xfbench.sharing.session import Measurement, Session

#: Text that would be code or markup in a script, in OpenCL or in a page if it were not kept apart.
HOSTILE = "</pre><script>alert(1)</script> \"\"\" ''' */ ??/ \\ \x1b {x} %s"


def tiled_matmul():
    k = xb.split_iname(matmul(), "i", 4, outer_tag="g.1", inner_tag="l.1")
    return xb.split_iname(k, "j", 8, outer_tag="g.0", inner_tag="l.0")


def stencil():
    return xb.make_kernel(
        "{[t,i]: 1<=t<m and 0<=i<n}",
        "u[t,i] = u[t-1,i+1] + 1",
        dtypes={"u": "int32"},
        name="stencil",
    )


def refuted():
    """Step 2 breaks a dependence."""
    return xb.prioritize_loops(xb.tag_inames(stencil(), "t:for"), "i,t")


def unknown():
    k = xb.make_kernel(
        "{[i]: 0<=i<n}",
        "h[ix[i]] = 1",
        dtypes={"h,ix": "int32"},
        shapes={"h": "n"},
        name="scatter",
    )
    return xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")


def with_comment(comment):
    text = f"# {comment}\nt[i] = 2*a[i]\nb[i] = t[i] + 1  # {comment}"
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes={"a": "float32"})
    return xb.split_iname(k, "i", 4)


def busy_session(device="Some CPU"):
    """Two originals, branches of branches, and times; the current state is not the newest."""
    session = Session(tiled_matmul(), {"n": 32, "m": 16, "l": 8})
    session.apply(xb.split_iname, "k", 4)
    session.goto(1)
    session.apply(xb.split_iname, "j", 2)
    session.apply(xb.tag_inames, "j_inner:unr")
    session.undo()
    session.apply(xb.tag_inames, "j_outer:g.0")
    session.adopt(with_comment("Ünï 注释"))
    session.goto(2)
    for number, median in ((0, 0.004), (2, 0.001), (5, 0.002)):
        session.record(number, Measurement(device, session.sizes, median, median / 10, 1.5, 2.5))
    return session


def staged_matmul():
    k = xb.split_iname(tiled_matmul(), "k", 8)
    return xb.add_prefetch(k, "a", "i_inner,k_inner", default_tag="l.auto")
