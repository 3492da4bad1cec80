"""The ranker's settings."""

from typing import Literal

from pydantic import BaseModel, Field

Signal = Literal["taste", "liked together", "similar content", "popular", "trending"]


class RankerConfig(BaseModel):
    ranker: Literal["auto", "network"] = Field(
        default="auto", description="auto ships what validation supports; network ranks by the network's score alone"
    )
    repeats: bool = Field(default=False, description="learn repeat purchases, for shops that serve with include_seen")
    without_signals: list[Signal] = Field(default=[], description="groups of inputs that the ranker may not learn from")
