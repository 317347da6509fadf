"""Plotly figures, as plain data. No text of the user's goes into them, because Plotly reads markup in labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vbench.names import DIMENSIONS, title
from vbench.results.records import Run
from vbench.results.totals import normalised

Figure = dict[str, Any]

_COLOURS = {"baseline": "#8792a2", "candidate": "#2463d1"}
_BIN_COUNT = 20
_MIN_RANGE_POINTS = 0.1  # scores that differ only by rounding would leave the bins no width


def figures(runs: Mapping[str, Run]) -> dict[str, Figure]:
    """By the id of the element to draw in. `runs` has the candidate, and may have the baseline."""
    dimensions = [name for name in DIMENSIONS if all(name in run.scores for run in runs.values())]
    radar = {"radar": _radar(runs, dimensions)} if len(dimensions) > 2 else {}
    return radar | {name: _histogram(runs, name) for name in runs["candidate"].scores}


def _radar(runs: Mapping[str, Run], dimensions: list[str]) -> Figure:
    ring = [*dimensions, dimensions[0]]
    data = [
        {
            "type": "scatterpolar",
            "name": side,
            "r": [round(100 * normalised(name, run.scores[name]), 2) for name in ring],
            "theta": [title(name).replace(" ", "<br>") for name in ring],
            "fill": "toself",
            "opacity": 0.7,
            "line": {"color": _COLOURS[side]},
        }
        for side, run in runs.items()
    ]
    polar = {"radialaxis": {"range": [0, 100], "angle": 90, "tickangle": 90}, "angularaxis": {"rotation": 90}}
    legend = {"showlegend": len(runs) > 1, "legend": {"orientation": "h"}}
    heading = {"text": "Normalised points", "font": {"size": 13}, "x": 0, "y": 0.98}
    margin = {"l": 75, "r": 75, "t": 45, "b": 35}
    return {"data": data, "layout": {"polar": polar, "title": heading, "margin": margin, **legend}}


def _histogram(runs: Mapping[str, Run], dimension: str) -> Figure:
    values = {
        side: [100 * record.value for record in run.by_dimension.get(dimension, ()) if record.value is not None]
        for side, run in runs.items()
    }
    pooled = [value for each in values.values() for value in each] or [0.0]
    padding = max(0, _MIN_RANGE_POINTS - (max(pooled) - min(pooled))) / 2
    edges = np.linspace(min(pooled) - padding, max(pooled) + padding, _BIN_COUNT + 1)
    bars = {"type": "bar", "x": ((edges[:-1] + edges[1:]) / 2).tolist(), "opacity": 0.75}
    data = [
        bars | {"name": side, "y": np.histogram(each, edges)[0].tolist(), "marker": {"color": _COLOURS[side]}}
        for side, each in values.items()
    ]
    margin = {"l": 45, "r": 5, "t": 5, "b": 25}
    layout = {
        "barmode": "overlay",
        "bargap": 0.05,
        "showlegend": False,
        "margin": margin,
        "yaxis": {"title": {"text": "videos"}},
    }
    return {"data": data, "layout": layout}
