"""What a cell has skipped, or warns of, shown so that it does not bury the cell's results."""

from typing import Any

from IPython import get_ipython
from IPython.display import Markdown, display

from polyprobe.book.wording import as_text, listed

MOST_IN_THE_OPEN = 2


class Asides:
    """A cell has one output for each opening, such as "Skipped", and that output grows."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, object], list[tuple[str, str]]] = {}
        self._outputs: dict[tuple[str, object], Any] = {}

    def add(self, opening: str, what: str, why: str) -> None:
        shell = get_ipython()
        cell = shell.execution_count if shell else object()  # a script has no outputs to update
        place = (opening, cell)
        self._entries.setdefault(place, []).append((what, why))
        text = Markdown(as_markdown(opening, self._entries[place]))
        if place in self._outputs:
            self._outputs[place].update(text)
        else:
            self._outputs[place] = display(text, display_id=True)


def as_markdown(opening: str, entries: list[tuple[str, str]]) -> str:
    """Many entries are all named in one sentence, and their reasons are folded away."""
    texts = [(as_text(what), as_text(why)) for what, why in entries]
    if len(texts) <= MOST_IN_THE_OPEN:
        return "\n\n".join(f"**{opening} {what}.** {why}" for what, why in texts)
    names = listed(dict.fromkeys(what for what, _ in texts))
    reasons = "\n".join(f"- **{what}.** {why}" for what, why in texts)
    return f"**{opening}** {names}.\n\n<details><summary>Why</summary>\n\n{reasons}\n\n</details>"
