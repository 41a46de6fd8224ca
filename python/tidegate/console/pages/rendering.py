"""Templates into responses."""

import secrets
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote, unquote

from fastapi import Request
from fastapi.datastructures import FormData
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from tidegate.console.pages import wording
from tidegate.console.pages.tables import under
from tidegate.console.pages.typed import with_query

CONSOLE = Path(__file__).parents[1]
_FLASH = "tidegate_flash"

templates = Environment(
    loader=FileSystemLoader([CONSOLE / "templates", CONSOLE / "privacy" / "templates"]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"zip": zip, "with_query": with_query}
templates.filters |= {
    name: getattr(wording, name)
    for name in ("number", "counted", "share", "duration", "roughly", "utc", "ago", "sentence", "reasons", "indented")
}
templates.filters["under"] = under


def render(request: Request, template: str, status: int = 200, **context: Any) -> HTMLResponse:
    """`typed` fills the form's fields, `problems` are shown above the content, and `page` is where to get it again."""
    tone, _, flash = unquote(request.cookies.get(_FLASH, "")).partition(" ")
    page = (
        f"{request.scope['raw_path'].decode()}?{request.url.query}".removesuffix("?") if request.method == "GET" else ""
    )
    usual: dict[str, Any] = {"request": request, "page": page, "once": secrets.token_hex(12), "stale": None}
    usual |= {"flash": flash, "flash_tone": "warn" if tone == "warn" else "good", "typed": FormData(), "problems": []}
    usual |= {name: getattr(request.state, name, None) for name in ("viewer", "csrf")}
    response = HTMLResponse(templates.get_template(template).render(usual | context), status)
    if flash:
        response.delete_cookie(_FLASH)
    return response


def redirect(path: str, done: str | None = None, tone: Literal["good", "warn"] = "good") -> RedirectResponse:
    """The next page says `done` once."""
    response = RedirectResponse(path, 303)
    if done:
        response.set_cookie(_FLASH, quote(f"{tone} {done[:1000]}"), max_age=30, httponly=True, samesite="strict")
    return response
