"""What all routes of the API share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any, Generic, TypeVar

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict, RootModel
from pydantic.alias_generators import to_camel

from tidegate.errors import Problem

T = TypeVar("T")

Limit = Annotated[int, Query(ge=1, le=1000)]
Before = Annotated[int | None, Query(ge=0, lt=2**63, description="Where the previous page ended.")]
Version = Annotated[
    str | None, Query(alias="resourceVersion", description="Refuse if it has been changed or deleted since this one.")
]
DryRun = Annotated[bool, Query(alias="dryRun", description="Check, and store nothing.")]


class Failure(BaseModel):
    error: str
    problems: list[Problem]


class Reply(RootModel[T], Generic[T]):
    """Gives the fields of the service's dataclasses their camelCase names."""

    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class _StrictJson(Request):
    async def json(self) -> Any:
        # The standard parser lets in NaN and lone surrogates, which cannot be stored.
        return orjson.loads((await self.body()).removeprefix(b"\xef\xbb\xbf"))


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def strictly(request: Request) -> Response:
            return await handle(_StrictJson(request.scope, request.receive))

        return strictly


def routes(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_Route)
