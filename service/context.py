"""What a worker's routes share, and the dependency that hands it to a caller who has the right key."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from fastapi import Depends
from fastapi.security import HTTPBearer
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import HTTPConnection

from model.errors import InputError
from service.access import Access, Role, require
from service.batcher import Batcher
from service.encoding.client import Encoders
from service.event_writer import EventWriter
from service.follower import Follower
from service.journal import Journal
from service.live import Live
from service.settings import Settings


class IdConvertor(PathConvertor):
    """Paths are decoded before routing, so an id is the whole rest of the path: slashes, line breaks and all."""

    regex = r"[\s\S]+"


register_url_convertor("id", IdConvertor())


@dataclass
class Service:
    settings: Settings
    started_at: float
    access: Access
    journal: Journal
    live: Live
    follower: Follower
    batcher: Batcher
    events: EventWriter
    encoders: Encoders


class Caller(NamedTuple):
    service: Service
    role: Role


class Needs(HTTPBearer):
    def __init__(self, role: Role) -> None:
        super().__init__(scheme_name="key", description="IDFREE_API_KEY, or for item lists IDFREE_READ_KEY.")
        self.role = role

    async def __call__(self, request: HTTPConnection) -> Any:
        require(request.state.role, self.role)
        # Where a route has parameters, their model refuses the unknown ones.
        if request.scope["query_string"] and not request.scope["route"].dependant.query_params:
            raise InputError(f"{next(iter(request.query_params), 'query')[:100]}: unknown name")
        return Caller(request.state.service, request.state.role)


Reader = Annotated[Caller, Depends(Needs(Role.READER))]
Operator = Annotated[Caller, Depends(Needs(Role.OPERATOR))]
