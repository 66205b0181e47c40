"""What losing word order costs each language."""

import numpy as np
import pandas as pd

from polyprobe.plots.style import Drawing, Panels, look, name, plot

INSTRUMENTS = {
    ("frozen", "role"): "Roles, frozen model",
    ("parser", "role"): "Roles, parser",
    ("parser", "las"): "Attachment (LAS), parser",
}


def case_kind(case: pd.Series) -> pd.Series:
    return (case > 0.5).map({True: "with case", False: "with little or no case"})


@plot
def order_cost_by_language(costs: pd.DataFrame) -> Drawing:
    """A row for each language: the cost with morphology, and a line to the cost without it."""
    table = costs.assign(
        panel=[
            INSTRUMENTS[cell] for cell in zip(costs["instrument"], costs["measure"], strict=True)
        ]
    )
    table = table.sort_values(
        "panel", key=lambda titles: titles.map(list(INSTRUMENTS.values()).index)
    )
    case = table.groupby("language")["case"].first().sort_values(ascending=False)
    place = pd.Series(np.arange(len(case)), case.index)
    panels = Panels(table, "panel", size=(3.2, 0.9 + 0.165 * len(case)))
    for axes, part in panels:
        axes.axvline(0, color="#888888", linewidth=0.8)
        for kind, rows in part.groupby(case_kind(part["case"])):
            marks, y = look(kind), place[rows["language"]]
            axes.hlines(y, rows["forms"], rows["lemmas"], marks["color"], linewidth=1)
            axes.plot(rows["lemmas"], y, marks["marker"], color=marks["color"], mfc="white")
            axes.plot(rows["forms"], y, linestyle="", **marks)
        axes.plot(
            [], [], "o", color="#777777", markerfacecolor="white", label="morphology taken away"
        )
        axes.set_yticks(place, [f"{name(code)}  {share:.2f}" for code, share in case.items()])
        axes.set_ylim(len(case) - 0.4, -0.6)
    return panels.finish("Points lost by shuffling", "Case marking")
