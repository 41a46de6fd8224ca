"""What was typed into a form, and keeping it while the form cannot be sent."""

import re
import secrets
import threading
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlencode

from cachetools import TTLCache
from fastapi import Depends, Request
from fastapi.datastructures import FormData

Fields = dict[str, Any]

# Never //host or /\host, which a browser reads as another site.
_OWN_ADDRESS = re.compile(r"(/[\w.:@+~%-]+)+(\?[\w.:@+~%=&*/,-]*)?", re.ASCII)
_SECRETS = {"password", "current", "again", "token", "bearerToken"}
# Those that every form has, and that are made anew with each page.
_PLUMBING = {"csrf", "once", "page"}
# A form with nothing else is only a button.
_OF_A_BUTTON = {"version", "turn", "accepted"}
_KEPT_SECONDS = 3600
_KEPT_CHARACTERS = 32 * 1024 * 1024


class Typed(FormData):
    """A posted form or a query, as text."""

    @classmethod
    def of(cls, fields: Fields) -> Self:
        """A list is a repeated field, and None is no field."""
        lists = {name: value if isinstance(value, list) else [value] for name, value in fields.items()}
        return cls([(name, str(each)) for name, values in lists.items() for each in values if each is not None])

    @classmethod
    def parse(cls, query: str) -> Self:
        return cls([*parse_qsl(query, keep_blank_values=True)])

    @property
    def query(self) -> str:
        return urlencode(self.multi_items())

    @property
    def fields(self) -> Fields:
        return {name: self.getlist(name) for name in self}

    def but(self, /, **fields: Any) -> Self:
        return self.of(self.fields | fields)

    def exactly(self, name: str) -> str:
        return str(self.get(name, ""))

    def text(self, name: str) -> str:
        return self.exactly(name).strip()

    def words(self, name: str) -> list[str]:
        """Of every field of that name, split at commas and white space, and each once."""
        return list(dict.fromkeys(" ".join(map(str, self.getlist(name))).replace(",", " ").split()))

    def address(self, name: str) -> str | None:
        """A field that names a page of this server."""
        return self.text(name) if _OWN_ADDRESS.fullmatch(self.text(name)) else None

    @property
    def without_secrets(self) -> Self:
        return self.but(**dict.fromkeys(_SECRETS | _PLUMBING))

    @property
    def has_secret(self) -> bool:
        return any(map(self.exactly, _SECRETS))


async def typed_in(request: Request) -> Typed:
    sent = await request.form() if request.method == "POST" else request.query_params
    # Browsers send every line break as CRLF.
    return Typed([(name, text.replace("\r\n", "\n")) for name, text in sent.multi_items() if isinstance(text, str)])


Form = Annotated[Typed, Depends(typed_in)]


def with_query(address: str, **fields: Any) -> str:
    path, _, query = address.partition("?")
    return f"{path}?{Typed.parse(query).but(**fields).query}".removesuffix("?")


def with_form_id(address: str) -> str:
    """The query's `form` names what is kept for the page."""
    return with_query(address, form=Typed.parse(address.partition("?")[2]).text("form") or secrets.token_hex(12))


class KeptForms:
    """For an hour, for whoever typed them, and only in memory, since a form can hold personal data."""

    def __init__(self) -> None:
        self._forms: TTLCache[tuple[str, str], str] = TTLCache(_KEPT_CHARACTERS, _KEPT_SECONDS, getsizeof=len)
        self._lock = threading.Lock()

    def keep(self, owner: str, page: str, typed: Typed) -> str:
        """Returns the address at which the page shows it."""
        if not (kept := typed.without_secrets).keys() - _OF_A_BUTTON:
            return page
        address = with_form_id(page)
        with self._lock:
            self._forms[owner, Typed.parse(address.partition("?")[2]).text("form")] = kept.query
        return address

    def get(self, owner: str, form_id: str) -> Typed | None:
        with self._lock:
            query = self._forms.get((owner, form_id))
        return None if query is None else Typed.parse(query)


def kept_forms(request: Request) -> KeptForms:
    forms: KeptForms = request.app.state.forms
    return forms
