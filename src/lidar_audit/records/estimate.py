"""A measured value with its doubt."""

from pydantic import BaseModel


class Estimate(BaseModel):
    """A value with its 95% interval. There is no value where nothing could be measured."""

    value: float | None
    low: float
    high: float
