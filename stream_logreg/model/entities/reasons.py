"""An event's reasons, with those that come from its entities' history."""

from collections.abc import Sequence

import numpy as np

from stream_logreg.arrays import Floats
from stream_logreg.model.entities.layout import Layout
from stream_logreg.model.entities.loop import Additions
from stream_logreg.model.reasons import Contribution, Explanation


def with_history(
    first: Sequence[Explanation], logits: Floats, layout: Layout, added: Additions, count: int
) -> list[Explanation]:
    """`first` and `logits` are the first model's, for each row and within it each output. Its
    shares are scaled by as much as the second model scales its logit."""
    shares, factors = added.shares[..., :-1].reshape(logits.size, -1), added.shares[..., -1].ravel()
    codes = added.codes.reshape(logits.size, -1)
    shares = layout.folded(shares, codes)
    of_fields = factors * (logits.ravel() - [each.intercept for each in first])
    intercepts = (logits + added.shifts).ravel() - of_fields - shares.sum(axis=1)
    largest = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
    columns = factors, intercepts, largest, np.take_along_axis(shares, largest, 1)
    merged = []
    for own, own_codes, factor, intercept, aspects, sizes in zip(
        first, codes, *(each.tolist() for each in columns), strict=True
    ):
        terms: list[tuple[float, str | int]] = [(r.share * factor, r.field) for r in own.reasons]
        terms += zip(sizes, aspects, strict=True)
        terms.sort(key=lambda term: -abs(term[0]))
        reasons = [
            Contribution(of if isinstance(of, str) else layout.reason(of, own_codes), share)
            for share, of in terms[:count]
            if share
        ]
        merged.append(Explanation(reasons, intercept))
    return merged
