import numpy as np
import pytest

from model.changes import Erasure, ItemDeletion, user_key
from model.errors import InputError
from model.lookups import audience, search, similar
from model.query import ListOptions, Query
from model.ranking import recommend
from model.state import LiveState
from tests.live import LATER, event, ids, posting, ranking, write
from tests.shop import THEMES, theme_features


def theme_of(item_id):
    return int(item_id.split("-")[1]) % THEMES


def seen_by(state, user):
    return [entry.item_id for entry in state.history(user)]


def test_lists_follow_taste_and_leave_out_what_was_seen(state):
    matches = []
    for number in range(40):
        listed = ids(state, f"user-{number}")
        assert not set(listed) & set(seen_by(state, f"user-{number}"))
        matches += [theme_of(item) == number % THEMES for item in listed]
    assert np.mean(matches) > 0.6


def test_the_same_history_gives_the_same_list_however_it_arrives(state):
    history = state.history("user-3")
    write(state, *(event("stranger", entry.item_id, at=entry.timestamp) for entry in reversed(history)))
    known = ranking(state, "user-3", k=50)
    assert ranking(state, "stranger", k=50).scores == known.scores
    assert ids(state, "stranger", k=50) == ids(state, history=seen_by(state, "user-3"), k=50) == known.ids


def test_a_batch_ranks_as_its_queries_do_alone(state):
    options = [ListOptions(), ListOptions(k=3, categories=("theme-1",)), ListOptions(offset=5)]
    queries = [Query(f"user-{number}", options=options[number % 3]) for number in range(395, 440)]
    assert recommend(state, queries) == [recommend(state, [query])[0] for query in queries]


def test_a_user_without_likings_gets_the_trending_list(state):
    trending = ranking(state)
    assert trending.source == "trending"
    assert ranking(state, "nobody", history=["unheard-of"]).ignored == ["unheard-of"]
    write(state, event("fussy", trending.ids[0], "dislike"))
    assert ranking(state, "fussy").source == "trending"
    assert ids(state, "fussy", k=9) == trending.ids[1:]


@pytest.mark.parametrize("user", ["user-1", None])
@pytest.mark.parametrize("diversity", [0.0, 0.5])
def test_the_order_does_not_depend_on_k_or_offset(state, user, diversity):
    whole = ranking(state, user, k=1000, diversity=diversity)
    assert len(set(whole.ids)) == 240 - len(state.history(user or "") or [])
    assert diversity or whole.scores == sorted(whole.scores, reverse=True)
    pages = [ids(state, user, k=17, offset=offset, diversity=diversity) for offset in range(0, 250, 17)]
    assert [item for page in pages for item in page] == whole.ids


def test_a_cursor_continues_the_first_order_through_clicks(state):
    unseen, shown, cursor = ids(state, "user-2", k=1000), [], None
    while (page := ranking(state, "user-2", k=25, cursor=cursor)).ids:
        shown += page.ids
        write(state, event("user-2", page.ids[0]), event("other", unseen[-len(shown)]))
        if (cursor := page.cursor) is None:
            break
    assert shown == unseen


@pytest.mark.parametrize("cursor", ["x", "AAAA", "é", "AAAAAAAAAAAFAA"])
def test_a_mangled_cursor_is_refused(state, cursor):
    with pytest.raises(InputError, match="cursor"):
        ranking(state, "user-1", cursor=cursor)


def test_diversity_widens_a_list(state):
    def themes(diversity):
        return np.mean(
            [len({theme_of(item) for item in ids(state, f"user-{n}", diversity=diversity)}) for n in range(20)]
        )

    assert themes(0.7) > themes(0) + 1


def test_filters(state):
    def numbers(**options):
        return sorted(int(item.split("-")[1]) for item in ids(state, "user-0", k=1000, include_seen=True, **options))

    assert numbers(categories=("theme-1", "THEME-2")) == [n for n in range(240) if n % THEMES in (1, 2)]
    assert numbers(where=("price<7", "colour=red")) == [n for n in range(240) if n % 50 < 2 and n % 3 == 0]
    assert numbers(where=("colour!=red", "price=5.0")) == [n for n in range(240) if n % 50 == 0 and n % 3]
    assert numbers(only=("item-5", "item-6", "nothing"), exclude=("item-6",)) == [5]
    assert numbers(categories=("nothing",)) == []
    for condition in ("prize<7", "price<cheap", "price"):
        with pytest.raises(InputError, match="where"):
            numbers(where=(condition,))


def test_filters_follow_writes(state):
    write(state, posting(state, "item-1", categories=["Home > Lamps"], attributes={"released": "2024-05-01"}))
    assert "item-1" not in ids(state, k=1000, categories=("theme-1",))
    for category in ("Home", "Lamps", "Home > Lamps"):
        assert ids(state, categories=(category,)) == ["item-1"]
    assert ids(state, where=("released>2024-01-01",)) == ["item-1"]
    assert "item-1" not in ids(state, k=1000, where=("price!=3",))


def test_a_group_appears_once_and_seeing_one_is_seeing_all(state):
    write(state, *(posting(state, f"shirt-{n}", seed=n, group_id="shirt") for n in range(3)))
    assert sum(item.startswith("shirt") for item in ids(state, "user-0", k=1000)) == 1
    write(state, event("user-0", "shirt-2"))
    assert not any(item.startswith("shirt") for item in ids(state, "user-0", k=1000))


@pytest.mark.parametrize("variants", [2, 7, 60])
def test_a_plain_page_of_variants_is_the_start_of_the_whole_list(state, variants):
    rng, writes = np.random.default_rng(variants), [state.item_write(f"item-{n}") for n in range(200)]
    for entry in writes:
        entry.item.group_id = f"group-{rng.integers(200 // variants)}"
    write(state, *writes)
    for user in range(20):
        k = int(rng.integers(1, 40))
        assert ranking(state, f"user-{user}", k=k) == ranking(state, f"user-{user}", k=k, exclude=("nothing",))


def test_sold_out_and_deleted_items_are_in_no_list(state):
    first, second = ids(state, "user-0", k=2)
    sold_out = state.item_write(first)
    sold_out.item.available = False
    write(state, sold_out, ItemDeletion(second, LATER))
    everything = ListOptions(k=1000)
    lists = [
        ranking(state, "user-0", k=1000, include_seen=True),
        ranking(state, k=1000),
        similar(state, "item-1", everything),
        search(state, sold_out.features, None, everything),
    ]
    assert all(len(found.ids) > 200 and not {first, second} & set(found.ids) for found in lists)
    assert state.item(second) is None


def test_a_new_price_leaves_the_ranking_alone(state):
    before = ranking(state, "user-0")
    patched = state.item_write(before.ids[0])
    patched.item.attributes["price"] = 1
    write(state, patched)
    assert ranking(state, "user-0").scores == before.scores


def test_a_posted_item_is_found_by_its_content_and_rises_with_events(state):
    write(state, posting(state, "new", theme=5), posting(state, "new", theme=2))
    assert {theme_of(item) for item in similar(state, "new", ListOptions()).ids} == {2}
    assert search(state, posting(state, "", theme=2).features, None, ListOptions()).ids[0] == "new"
    assert np.mean([theme_of(user) == 2 for user in audience(state, "new", 20).ids]) > 0.8
    places = [[ids(state, f"user-{theme + THEMES * n}", k=1000).index("new") for n in range(10)] for theme in (2, 5)]
    assert np.median(places[0]) < 30 < np.median(places[1])
    write(state, *(event(f"fan-{n}", "new") for n in range(60)))
    assert ids(state)[0] == "new"
    assert np.median([ids(state, f"user-{2 + THEMES * n}", k=1000).index("new") for n in range(10)]) < np.median(
        places[0]
    )


def test_events_wait_for_their_item_and_follow_aliases(state):
    write(state, event("early", "sku-9"))
    assert ranking(state, "early").source == "trending"
    write(state, posting(state, "new", theme=4, aliases=["sku-9"]))
    assert seen_by(state, "early") == ["new"]
    assert [theme_of(item) for item in ids(state, "early", k=3)] == [4, 4, 4]


def test_a_refund_withdraws_a_liking_and_an_impression_says_nothing(state):
    write(state, event("a", "item-1"), event("a", "item-2", "purchase"), event("a", "item-2", "Refund", LATER + 1))
    write(state, event("a", "item-9", "impression"))
    assert ids(state, "a", k=20) == ids(state, history=["item-1"], exclude=("item-2",), k=20)
    assert "item-9" in ids(state, "a", k=1000)


def test_one_event_years_later_barely_moves_other_lists(state):
    before = [ids(state, f"user-{n}", k=20) for n in range(30)]
    write(state, event("somebody", "item-7", at=LATER + 10 * 365 * 86400))
    assert np.mean([len(set(old) & set(ids(state, f"user-{n}", k=20))) for n, old in enumerate(before)]) > 19.5


def test_an_erased_user_is_gone_and_may_start_afresh(state):
    fan = audience(state, "item-0", 5).ids[0]
    write(state, event(fan, "item-1"), Erasure(user_key(fan), LATER))
    assert state.history(fan) is None
    assert fan not in {*state.user_ids(), *audience(state, "item-0", 1000).ids}
    write(state, event(fan, "item-2"))
    assert seen_by(state, fan) == ["item-2"]


def test_the_audience_has_new_users_and_nobody_who_saw_the_item(state):
    write(
        state, *(event(f"visitor-{n}", f"item-{(n + THEMES * step) % 240}") for n in range(1, 300) for step in range(4))
    )
    users = audience(state, "item-0", 40).ids
    assert any(user.startswith("visitor") for user in users)
    assert not any("item-0" in seen_by(state, user) for user in users)


def test_explanations_name_history_items_and_signals(state):
    answer = ranking(state, history=["item-1", "item-9", "item-2"], k=240, explain=True)
    reasons = dict(zip(answer.ids, answer.explanations, strict=True))
    assert reasons["item-17"].because[0] in ("item-1", "item-9")
    assert reasons["item-10"].because[0] == "item-2"
    assert max(answer.explanations[0].signals.values()) > 0


def test_features_of_another_encoder_change_nothing(state):
    foreign = posting(state, "foreign")
    foreign.fingerprints["text"] = "other"
    with pytest.raises(InputError, match="foreign"):
        write(state, posting(state, "fine"), foreign)
    assert state.item("fine") is None


def test_an_item_without_content_is_still_listed(state):
    bare = posting(state, "bare")
    bare.features = {}
    write(state, bare, event("curious", "bare"))
    assert "bare" in ids(state, "user-0", k=1000)
    assert np.isfinite(ranking(state, "curious", k=1000).scores).all()


@pytest.mark.parametrize("seed", range(5))
def test_replaying_a_compacted_store_gives_the_same_lists(state, seed):
    rng = np.random.default_rng(seed)
    users, items = ["user-0", "user-1", "a", "b"], ["item-0", "item-1", "x", "y", "z"]
    kept = []
    for step in range(60):
        user, item = str(rng.choice(users)), str(rng.choice(items))
        group, alias = [None, "g"][rng.integers(2)], [[], [f"{item}-sku"]][rng.integers(2)]
        subject, entry = [
            (user, event(user, item + ["", "-sku"][rng.integers(2)], at=LATER + step)),
            (item, posting(state, item, step % THEMES, step, group_id=group, aliases=alias)),
            (item, ItemDeletion(item, LATER)),
            (user, Erasure(user_key(user), LATER)),
        ][kind := rng.choice(4, p=[0.6, 0.25, 0.1, 0.05])]
        write(state, entry)
        ids(state, user)
        kept = [*(old for old in kept if kind == 0 or old[0] != subject), (subject, entry)]
    late = LiveState(state.bundle)
    write(late, *(entry for _, entry in kept))
    for user in [*users, "user-7", None]:
        assert ids(late, user, k=30) == ids(state, user, k=30)
        assert late.history(user or "") == state.history(user or "")


def test_search_leans_towards_the_user(state):
    rng = np.random.default_rng(0)
    between = {name: vector + theme_features(2, rng)[name] for name, vector in theme_features(1, rng).items()}
    shares = [
        np.mean([theme_of(item) == 1 for item in search(state, between, user, ListOptions(k=20)).ids])
        for user in ("user-1", "user-2")
    ]
    assert shares[0] > shares[1]
