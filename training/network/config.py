"""The network's settings. Their defaults are the default recipe; `PAPER` turns them into the paper's."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator


class NetworkConfig(BaseModel, extra="forbid", allow_inf_nan=False):
    seed: int = Field(default=0, ge=0, lt=2**32)
    device: str = Field(default="auto", description="cpu, cuda, cuda:N, or auto for CUDA when present")
    mixed_precision: bool = Field(default=True, description="bfloat16 products, where the hardware has them")

    propagation: Literal["precomputed", "full"] = Field(
        default="precomputed", description="cross the graph once, before training, or in every step as the paper does"
    )
    position: Literal["graph", "row", "none"] = Field(
        default="graph", description="an item's place in the graph, its row number (Eq. 5), or neither"
    )
    adaptive_graph: bool = Field(default=True, description="learn the weight of similarity edges (Eq. 7)")
    augmented_graph: bool = Field(default=True, description="add similarity edges to the interactions (Eq. 9)")
    alignment: bool = Field(default=True, description="align the modalities with each other (Eq. 11)")
    loss: Literal["softmax", "bpr"] = Field(default="softmax", description="the recommendation loss")
    id_embeddings: bool = Field(default=False, description="add a learned vector for each user and item")
    train_features: bool = Field(default=False, description="let the item features themselves be trained")
    modality: str | None = Field(default=None, description="give the network only this modality")

    width: int = Field(default=128, ge=2, le=128, multiple_of=2, description="dimensions of an encoding")
    k: int = Field(default=10, ge=1, le=20, description="similarity edges of each node")
    L: int = Field(default=2, ge=1, le=50, description="layers of propagation")
    rho: float = Field(default=0.2, ge=0, lt=1, description="the share of edges hidden in a training step")
    tau: float = Field(default=0.15, ge=0.001, description="the losses' temperature")
    alpha: float = Field(default=0.5, ge=0, le=1, description="the weight of text against the other modalities")

    batch_size: int = Field(default=2048, ge=1, description="users in a step; pairs, with full propagation")
    negatives: int = Field(default=1024, ge=1, description="sampled items that all of a step's rows share")
    learning_rate: float = Field(default=0.001, gt=0, le=1)
    max_epochs: int = Field(default=6, ge=1)
    patience: int = Field(default=2, ge=1, description="stop after this many epochs that validate worse")

    @model_validator(mode="after")
    def _suits_the_propagation(self) -> Self:
        if self.propagation == "precomputed":
            needs_full = {
                "position=row": self.position == "row",
                "id_embeddings": self.id_embeddings,
                "train_features": self.train_features,
                "rho=0": self.rho == 0,
            }
            if wrong := [name for name, chosen in needs_full.items() if chosen]:
                raise ValueError(f"{wrong[0]} needs --recipe paper (propagation=full)")
        return self


PAPER: dict[str, Any] = {
    "propagation": "full",
    "position": "row",
    "width": 64,
    "k": 10,
    "L": 4,
    "rho": 0.8,
    "tau": 0.2,
    # The paper takes batches of 1,024 at a rate of 0.001, for up to 1,000 epochs.
    "batch_size": 4096,
    "learning_rate": 0.01,
    "max_epochs": 12,
}
