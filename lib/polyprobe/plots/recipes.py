"""The call that drew a figure, as JSON, so that it can be drawn again at another size."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from polyprobe.plots.style import CALLS, PLOTS

FORMAT = 1


def recipe(figure: Figure, origin: str) -> str | None:
    """None for a figure that a reader drew by other means."""
    try:
        plot, args, kwargs = CALLS[figure]
        call = {"format": FORMAT, "origin": origin, "plot": plot, "args": args, "kwargs": kwargs}
        return json.dumps(call, default=_plain, ensure_ascii=False)
    except (KeyError, TypeError):
        return None


def follow(text: str) -> tuple[Figure, str]:
    """The figure, and the stamp that names its profile."""
    call = json.loads(text, object_hook=_restored)
    drawing: Any = PLOTS[call["plot"]](*call["args"], **call["kwargs"])
    return drawing.figure, call["origin"]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        orders = {c: value[c].cat.categories for c in value.select_dtypes("category")}
        return {"frame": value.to_dict("tight"), "orders": orders}
    if isinstance(value, pd.Series | Mapping):
        return dict(value.items())
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _restored(value: dict[str, Any]) -> Any:
    if set(value) != {"frame", "orders"}:
        return value
    kinds = {column: pd.CategoricalDtype(order) for column, order in value["orders"].items()}
    return pd.DataFrame.from_dict(value["frame"], "tight").astype(kinds)
