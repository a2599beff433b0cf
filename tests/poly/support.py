"""Sets written in isl's notation."""

import islpy as isl

from xfbench.poly.relations import Points
from xfbench.poly.solver import CONTEXT


def points_of(text):
    return Points(isl.Set(text, CONTEXT))
