"""Every user's list as one table."""

from collections.abc import Iterable, Sequence

import numpy as np
import orjson
import polars as pl
from tqdm import tqdm

from model.changes import Erasure, user_key
from model.query import ListOptions, Query, Ranking
from model.ranking import recommend
from model.state import LiveState
from service.store import Store

ROWS_PER_CHUNK = 100_000


def without_erased(users: Sequence[str], state: LiveState, store: Store) -> list[str]:
    """An erased user would otherwise get a stranger's list, under their own id. One who came back is kept."""
    changes = (change for page in store.pages() for change in page.changes)
    erased = {write.user_key for _, write in changes if isinstance(write, Erasure)}
    return [user for user in users if user_key(user) not in erased or state.history(user)]


def export_lists(state: LiveState, users: Sequence[str], options: ListOptions, details: bool) -> pl.DataFrame:
    step = max(ROWS_PER_CHUNK // options.k, 1)
    frames = [_frame([], [], options)]
    with tqdm(total=len(users), desc="Recommending", unit="user", delay=1) as bar:
        for start in range(0, len(users), step):
            some = users[start : start + step]
            frames.append(_frame(some, recommend(state, [Query(user, (), options) for user in some]), options))
            bar.update(len(some))
    table = pl.concat(frames)
    if details:
        return table.join(_details(state, table["item_id"].unique()), "item_id", "left", maintain_order="left")
    return table


def _frame(users: Sequence[str], rankings: list[Ranking], options: ListOptions) -> pl.DataFrame:
    lengths = np.array([len(ranking.ids) for ranking in rankings], int)
    owner = np.repeat(np.arange(len(users)), lengths)
    place = np.arange(len(owner)) - (lengths.cumsum() - lengths)[owner]
    columns = [
        pl.Series("user_id", users, pl.String).gather(owner),
        pl.Series("rank", place + options.offset + 1, pl.Int32),
        pl.Series("item_id", [item_id for ranking in rankings for item_id in ranking.ids], pl.String),
        pl.Series("score", [score for ranking in rankings for score in ranking.scores], pl.Float64),
        pl.Series("source", [ranking.source for ranking in rankings], pl.String).gather(owner),
    ]
    if options.explain:
        reasons = ["|".join(reason.because) for ranking in rankings for reason in ranking.explanations or ()]
        columns.append(pl.Series("because", reasons, pl.String))
    return pl.DataFrame(columns)


def _details(state: LiveState, ids: Iterable[str]) -> pl.DataFrame:
    rows = [
        (item.id, item.title, "|".join(item.categories), item.brand, orjson.dumps(item.attributes).decode())
        for item in filter(None, map(state.item, ids))
    ]
    names = ("item_id", "title", "categories", "brand", "attributes")
    return pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
