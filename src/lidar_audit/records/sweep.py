"""Where a cell lies in a sweep."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

_MOST_IN_FULL = 8


class Place(BaseModel):
    table: int  # the attack's, in the study file
    cells: int  # that this table gives for one victim
    at: dict[str, Any]  # the value on each axis, by its dotted key

    @property
    def crowded(self) -> bool:
        """Whether its sweep has too many cells to show each in full."""
        return self.cells > _MOST_IN_FULL


def in_words(at: Mapping[str, Any]) -> str:
    """Such as `radius 0.5, copies 4`. Keys are cut to their last part where that is clear."""
    ends = {key: key.rpartition(".")[2] for key in at}
    uses = Counter(ends.values())
    names = {k: k if uses[end] > 1 or k.startswith("at_test.") else end for k, end in ends.items()}
    return ", ".join(f"{names[key]} {value}" for key, value in at.items())
