"""Item lists, which the read key may ask for, and the audience of an item, which it may not."""

from typing import Annotated

from fastapi import APIRouter, Request
from fastapi import Query as InQuery

from model import lookups
from model.query import Query
from service.answers import Audience, ItemList, Json, View, allowed_view, item_list
from service.bodies import Body
from service.catalogue import find_item, search_features
from service.context import Caller, Operator, Reader
from service.errors import Refusal
from service.schemas import AudienceParameters, ListParameters, RecommendRequest, SearchParameters, SearchRequest

router = APIRouter(tags=["lists"])
RECOMMEND, SEARCH = Body(RecommendRequest), Body(SearchRequest)
Parameters = Annotated[ListParameters, InQuery()]


def view_for(caller: Caller, parameters: ListParameters, user: str | None = None) -> View:
    return allowed_view(parameters, caller.role, caller.service.settings, names_user=user is not None)


async def ranked(caller: Caller, parameters: ListParameters, query: Query) -> Json:
    return Json(await caller.service.batcher.ask(query, view_for(caller, parameters, query.user)))


async def searched(caller: Caller, search: SearchRequest) -> Json:
    live, view = caller.service.live, view_for(caller, search, search.user)
    manifest = live.current().bundle.manifest
    features = await search_features(search, manifest, caller.service.encoders)
    state = live.current()
    if state.bundle.manifest.sources != manifest.sources:
        raise Refusal(503, "the model changed its encoders meanwhile; try again")
    ranking = lookups.search(state, features, search.user, search.options())
    return Json(live.marked(item_list(state, ranking, view, Query(search.user))))


@router.get("/recommend/{user:id}", response_model=ItemList)
async def recommend_for_user(caller: Reader, user: str, parameters: Parameters) -> Json:
    """The top K for a user. One with no history gets the trending list, labelled so."""
    return await ranked(caller, parameters, Query(user, (), parameters.options()))


@router.post("/recommend", response_model=ItemList, openapi_extra=RECOMMEND.openapi())
async def recommend_for_history(caller: Reader, request: Request) -> Json:
    """The top K for a history. Nothing is stored, and unknown ids are named in `ignored`."""
    asked = await RECOMMEND.one(request)
    return await ranked(caller, asked, Query(asked.user, asked.history, asked.options()))


@router.get("/trending", response_model=ItemList)
async def trending(caller: Reader, parameters: Parameters) -> Json:
    """The list for everyone."""
    return await ranked(caller, parameters, Query(options=parameters.options()))


@router.get("/similar/{item:id}", response_model=ItemList)
async def similar(caller: Reader, item: str, parameters: Parameters) -> Json:
    """Items like this one."""
    live, view = caller.service.live, view_for(caller, parameters)
    state = live.current()
    ranking = lookups.similar(state, find_item(state, item).id, parameters.options())
    return Json(live.marked(item_list(state, ranking, view, Query())))


@router.get("/search", response_model=ItemList)
async def search_by_text(caller: Reader, parameters: Annotated[SearchParameters, InQuery()]) -> Json:
    """Items that match the words; personalised when a user is named."""
    return await searched(caller, SearchRequest.model_validate(parameters.model_dump(exclude_unset=True)))


@router.post("/search", response_model=ItemList, openapi_extra=SEARCH.openapi())
async def search(caller: Reader, request: Request) -> Json:
    """Items that match words, a photo or features."""
    return await searched(caller, await SEARCH.one(request))


@router.get("/audience/{item:id}", response_model=Audience)
async def audience(caller: Operator, item: str, parameters: Annotated[AudienceParameters, InQuery()]) -> Json:
    """The users most likely to want this item."""
    live = caller.service.live
    state = live.current()
    ranking = lookups.audience(state, find_item(state, item).id, parameters.k, parameters.offset)
    users = [{"id": user, "score": score} for user, score in zip(ranking.ids, ranking.scores, strict=True)]
    return Json(live.marked({"item": item, "model": state.bundle.manifest.version, "users": users}))
