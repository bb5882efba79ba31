"""A notes API that keeps each user's memory apart. Run `uvicorn examples.fastapi_app:app`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, Request
from fastapi.responses import JSONResponse

import wellkept

STATUS_CODES = {wellkept.InvalidInput: 400, wellkept.NotFound: 404, wellkept.Conflict: 409}


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with wellkept.open_async(project="notes") as store:
        app.state.store = store
        yield


app = FastAPI(lifespan=lifespan)


async def get_memory(request: Request, x_user: Annotated[str, Header()]) -> wellkept.AsyncStore:
    """This trusts the header X-User. A real application takes the id from its own authentication."""
    return request.app.state.store.for_user(x_user)


Memory = Annotated[wellkept.AsyncStore, Depends(get_memory)]


@app.post("/notes")
async def add_note(memory: Memory, text: Annotated[str, Body(embed=True)]) -> str:
    return (await memory.save(text)).memory_id


@app.get("/notes")
async def search_notes(memory: Memory, query: str) -> list[str]:
    return [hit.content for hit in (await memory.recall(query)).memories]


@app.delete("/account")
async def delete_account(memory: Memory) -> int:
    return (await memory.delete_user(memory.user)).records


@app.exception_handler(wellkept.WellkeptError)
async def report_error(_request: Request, error: wellkept.WellkeptError) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, STATUS_CODES.get(type(error), 503))
