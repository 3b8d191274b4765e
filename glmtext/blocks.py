"""A likelihood of many rows, evaluated a block at a time.

The rows are independent, so the blocks simply add. Their temporary arrays then
stay in the processor's cache, and take no memory to speak of.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from glmtext.arrays import ROWS, Array, runs
from glmtext.irls import Border, Response, Working


def in_blocks(n: int, part: Callable[[slice], Response]) -> Response:
    """One response from `part(rows)`, the response of each block of the n rows."""
    if n <= ROWS:
        return part(slice(None))
    blocks = runs(n, ROWS)
    responses = [part(rows) for rows in blocks]

    def working(eta: Array, *others: float, safe: bool = False) -> Working:
        k, deviance, unit = len(others), 0.0, 0.0
        score, weight = np.empty(n), np.empty(n)
        border: Any = Border(np.zeros(k), np.empty((k, n)), np.zeros((k, k)))
        for rows, response in zip(blocks, responses, strict=True):
            own = response(eta[rows], *others)
            own = own.safe() if safe and own.safe else own
            deviance += own.deviance
            unit += own.unit * len(own.score) / n
            score[rows], weight[rows] = own.score, own.weight
            if own.border:
                border.score[:] += own.border.score
                border.corner[:] += own.border.corner
                border.cross[:, rows] = own.border.cross
        whole = Working(deviance, score, weight, unit, border if k else None)
        if not own.safe:
            return whole
        return whole._replace(safe=lambda: working(eta, *others, safe=True))

    return working
