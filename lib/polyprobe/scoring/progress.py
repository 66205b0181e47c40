"""How a scorer tells its caller how far it has come."""

from collections.abc import Callable

type Progress = Callable[[float], None]  # is told the share of the work that is done


def no_progress(share: float) -> None:
    """For a caller that shows no bar."""
