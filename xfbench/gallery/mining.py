"""Statistics of the columns of a table."""

from typing import Any

import numpy as np

from xfbench.gallery.entry import entry, spread


@entry(
    "correlation",
    "{[c,r,s,i,j,k]: 0<=c,i,j<m and 0<=r,s,k<n}",
    """
    <> mean[c] = sum(r, data[r,c]) / n
    <> norm[c] = sqrt(sum(s, (data[s,c] - mean[c]) * (data[s,c] - mean[c])))
    corr[i,j] = sum(k, (data[k,i] - mean[i]) * (data[k,j] - mean[j])) / (norm[i] * norm[j])
    """,
    spread("c", "i,j"),
    {"n": 260, "m": 240},
    assumptions="n >= 2",
)
def correlation(data: Any) -> dict[str, Any]:
    """Pearson's correlation of each pair of columns."""
    centred = data - data.mean(axis=0)
    unit = centred / np.linalg.norm(centred, axis=0)
    return {"corr": unit.T @ unit}


@entry(
    "covariance",
    "{[c,r,i,j,k]: 0<=c,i,j<m and 0<=r,k<n}",
    """
    <> mean[c] = sum(r, data[r,c]) / n
    cov[i,j] = sum(k, (data[k,i] - mean[i]) * (data[k,j] - mean[j])) / (n - 1)
    """,
    spread("c", "i,j"),
    {"n": 260, "m": 240},
    assumptions="n >= 2",
)
def covariance(data: Any) -> dict[str, Any]:
    """The sample covariance of each pair of columns."""
    centred = data - data.mean(axis=0)
    return {"cov": centred.T @ centred / (len(data) - 1)}
