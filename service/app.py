"""The routes, the documentation and the console as one ASGI application."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.staticfiles import StaticFiles

from model.errors import InputError
from service.answers import Problem, refusal_response
from service.errors import Refusal, describe
from service.routes import items, lists, operations, users
from service.settings import Settings

ROUTERS = (lists.router, users.router, items.router, operations.router)
ROUTES = [
    f"{method} {route.path_format}"
    for router in ROUTERS
    for route in router.routes
    if isinstance(route, APIRoute)
    for method in sorted(route.methods or ())
]
REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "Refused; `detail` names the field and the cause."},
    503: {
        "model": Problem,
        "description": "The store or the encoders cannot be reached, or the service is overloaded.",
    },
}
CONSOLE_POLICY = (
    "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)


class Console(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update({"Content-Security-Policy": CONSOLE_POLICY, "Cache-Control": "no-cache"})
        return response


async def refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = InputError(describe([problem | {"loc": problem["loc"][1:]} for problem in error.errors()]))
    return refusal_response(error)


def create_app(settings: Settings) -> FastAPI:
    app = FastAPIOffline(
        title="idfree",
        summary="Recommendations from interactions, text and images.",
        version=version("idfree"),
        redoc_url=None,
        redirect_slashes=False,
        responses=REFUSALS,
        exception_handlers=dict.fromkeys(
            (Refusal, InputError, HTTPException, RequestValidationError, Exception), refuse
        ),
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
        # Traces would hold URLs, and so user ids.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    for router in ROUTERS:
        app.include_router(router)
    console = Console(directory=Path(__file__).with_name("console"), check_dir=False)
    app.mount("/console", console)

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await console.get_response("index.html", request.scope)

    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=list(settings.cors_origins), allow_methods=["*"], allow_headers=["*"]
        )
    return app
