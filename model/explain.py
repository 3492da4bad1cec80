"""Why an item is in a list: the history items behind it, and what each group of signals added."""

import numpy as np

from model.arrays import Floats
from model.candidates import FOLLOWED
from model.query import Explanation, Ranking
from model.ranker import INPUTS, Ranker, score
from model.records import Histories
from model.scoring import Scored
from model.state import LiveState

_REASONS = 3
_GROUPS = {group: np.array([name == group for name in INPUTS.values()]) for group in INPUTS.values()}


def explain(state: LiveState, histories: Histories, scored: Scored, query: int, ranking: Ranking) -> list[Explanation]:
    catalogue = state.catalogue
    start, stop = histories.liked_offsets[query : query + 2]
    liked, weights = histories.liked[start:stop][:FOLLOWED], histories.weights[start:stop][:FOLLOWED]
    rows = np.array([catalogue.find(item_id) for item_id in ranking.ids], np.int32)
    # The user's vector is a weighted sum over the history, so these are the exact shares of the network's score.
    shares = catalogue.encodings_at(rows).vectors @ catalogue.encodings_at(liked).fold_in.T * weights
    strongest = np.argsort(-shares, axis=1, kind="stable")[:, :_REASONS]

    candidates = scored.candidates[query][scored.candidates[query] >= 0]
    effects = _effects(state.ranker, scored.inputs[query, :, : len(candidates)]) if len(candidates) else {}
    columns = {row: column for column, row in enumerate(candidates.tolist())}
    explanations = []
    for place, row in enumerate(rows.tolist()):
        because = [catalogue.id_at(liked[best]) for best in strongest[place] if shares[place, best] > 0]
        signals = {"taste": float(shares[place].sum())}
        if row in columns:
            signals = {group: float(effect[columns[row]]) for group, effect in effects.items()}
        largest = sorted(signals.items(), key=lambda entry: -entry[1])
        explanations.append(
            Explanation(because, {name: round(value, 3) for name, value in largest if abs(value) > 1e-3})
        )
    return explanations


def _effects(ranker: Ranker, inputs: Floats) -> dict[str, Floats]:
    """How much higher each candidate scores than it would with one group's inputs at the candidates' mean."""

    def scores_of(changed: Floats) -> Floats:
        scores = np.empty(changed.shape[1], np.float32)
        score(ranker, np.ascontiguousarray(changed), len(scores), scores)
        return scores

    whole, mean = scores_of(inputs), inputs.mean(axis=1, keepdims=True)
    return {group: whole - scores_of(np.where(members[:, None], mean, inputs)) for group, members in _GROUPS.items()}
