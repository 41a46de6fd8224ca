"""The pages of the console. They only translate: the service decides and authorises."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from tidegate.console.pages import (
    access,
    alerts,
    audit,
    editor,
    fields,
    masking,
    operations,
    policies,
    provider,
    quarantine,
    rules,
    sign_in,
    wizard,
)
from tidegate.console.pages.rendering import CONSOLE
from tidegate.console.pages.typed import KeptForms


def install(app: FastAPI) -> None:
    app.state.forms = KeptForms()
    # Apart, since anyone can add to these, and must not push out the others.
    app.state.forms_at_provider = KeptForms()
    for module in (
        sign_in,
        provider,
        wizard,
        policies,
        rules,
        alerts,
        quarantine,
        operations,
        masking,
        fields,
        editor,
        access,
        audit,
    ):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=CONSOLE / "static"))
