"""One request for a page: who asks, what they typed, and why it was refused. Every form goes through here."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse

from tidegate.console.pages import wording
from tidegate.console.pages.faults import Fault, Labels, faults_of
from tidegate.console.pages.rendering import redirect, render
from tidegate.console.pages.typed import Fields, Form, Typed, kept_forms, with_query
from tidegate.console.security import TheService, Viewer
from tidegate.errors import PolicyError
from tidegate.kafka import ClusterError
from tidegate.policies.documents import Document
from tidegate.server.refusals import Invalid, NotFound, Refusal, Stale

log = logging.getLogger("tidegate")

# In the path of a form, in place of a name. No name is like it.
NEW = "~new"


class Unapproved(Exception):
    """A change has consequences of which the visitor has not been told."""

    def __init__(self, warnings: list[str]) -> None:
        self.warnings = warnings


class _Deleted(Refusal):
    status = 404


def approval_of(warnings: list[str]) -> str:
    """The field `accepted` of a form that has shown them."""
    return hashlib.sha256(repr(warnings).encode()).hexdigest()[:16]


@dataclass
class _Visit:
    request: Request
    service: TheService
    who: Viewer
    typed: Form
    problems: list[Fault] = field(default_factory=list, init=False)
    status: int = field(default=200, init=False)
    # The page shows what was typed earlier, and has been kept since.
    resumed: bool = field(default=False, init=False)
    # What the form edits was deleted, or changed, while the form was open.
    deleted: _Deleted | None = field(default=None, init=False)
    stale: Stale | None = field(default=None, init=False)
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        if not self.posted and (kept := kept_forms(self.request).get(self.who.name, self.typed.text("form"))):
            self.typed, self.resumed = kept.but(**self.typed.fields), True
        self._page = self.typed.address("page") if self.posted else None

    @property
    def posted(self) -> bool:
        return self.request.method == "POST"

    @property
    def may_create(self) -> bool:
        """Only to spare a visitor buttons that the service would refuse."""
        return self.who.admin or any(self.who.groups.values())

    @property
    def version(self) -> str | None:
        """The one that the form was opened with, unless the visitor has chosen to replace a later one."""
        return self.typed.text("replace") or self.typed.text("version") or None

    def fill(self, typed: Typed) -> None:
        """What a form starts with."""
        if not self.resumed:
            self.typed = typed

    def keep(self, page: str) -> str:
        """The address at which a page shows what is typed now."""
        return kept_forms(self.request).keep(self.who.name, page, self.typed)

    def render(self, template: str, **context: Any) -> HTMLResponse:
        if self.deleted and not self.problems:
            self._refuse(self.deleted, {})
        # A form without `once` has stayed on the screen as it was.
        if self.problems and self.typed.has_secret and "once" in self.typed:
            self.problems.append(Fault("a password or token is never shown again, so type it again"))
        usual: Fields = {
            "typed": self.typed,
            "problems": self.problems,
            "may_create": self.may_create,
            "stale": self.stale,
        }
        if self._page:
            # The browser takes this for the page's address, so a reload sends nothing and loses nothing.
            usual["page"] = self.keep(self._page) if self.problems else with_query(self._page, form=None)
        return render(self.request, template, self.status, **usual | context)

    def done(self, path: str, text: str) -> Response:
        return redirect(path, " ".join([text, *map(wording.sentence, self.warnings)]))

    @contextmanager
    def attempt(self, form: Labels | Document | None = None) -> Iterator[None]:
        """A refusal ends the block, and the next `render` shows it above what was typed."""
        try:
            yield
        except (Refusal, PolicyError) as error:
            self._refuse(error, form or {})
        except ClusterError as error:
            log.warning("a request failed: %s", error)
            self.problems.append(
                Fault(str(error) if self.who.admin else "Kafka failed; the server's log has the cause")
            )
            self.status = 503

    def _refuse(self, error: Refusal | PolicyError, form: Labels | Document) -> None:
        self.status = error.status if isinstance(error, Refusal) else Invalid.status
        if isinstance(error, Stale):
            self.stale = error
            change = f"{error.author} changed it {wording.ago(error.time)}, after you opened this page"
            self.problems.append(Fault(f"nothing was done, because {change}"))
        else:
            self.problems += faults_of(error, form)

    def edited(self, name: str, find: Callable[[], Fields]) -> Fields | None:
        """What a form edits. None if the form makes a new one, as it does from now on if this one has been deleted."""
        try:
            return None if name == NEW else find()
        except NotFound:
            if not (self.posted or self.resumed):
                raise
        text = f'nothing was saved, because "{name}" has been deleted or is no longer yours; saving now makes a new one'
        self.deleted = _Deleted(text)
        return None

    def stored(self, kind: str, name: str) -> Fields | None:
        return self.edited(name, lambda: self.service.resources.get(self.who, kind, name))

    def check_not_deleted(self) -> None:
        if self.deleted:
            raise self.deleted

    def save(
        self, resource: Fields, stored: Fields | None, *, dry_run: bool = False, risks: Sequence[str] = ()
    ) -> None:
        """It is checked against the form's version, if there is one. The visitor must first accept any `risks`."""
        self.check_not_deleted()
        if stored:
            version = self.version or stored["metadata"]["resourceVersion"]
            resource = resource | {"metadata": resource["metadata"] | {"resourceVersion": version}}
        self.service.resources.apply(
            self.who,
            [resource],
            dry_run=dry_run,
            expect="existing" if stored else "new",
            approve=self.warnings.extend if dry_run else partial(self._approve, risks=risks),
        )

    def delete(self, kind: str, name: str) -> None:
        self.service.resources.delete(self.who, [(kind, name)], version=self.version, approve=self._approve)

    def _approve(self, warnings: list[str], risks: Sequence[str] = ()) -> None:
        if (told := [*risks, *warnings]) and self.typed.text("accepted") != approval_of(told):
            raise Unapproved(told)
        self.warnings = warnings

    def owning_groups(self) -> list[tuple[str, str]]:
        """The names and labels of those that the visitor may give a resource to, and of the one that it has now."""
        groups = [each for each in self.service.accounts.groups(self.who) if self.who.admin or each["topics"]]
        labels = {each["name"]: each["displayName"] or each["name"] for each in groups}
        if present := self.typed.text("group"):
            labels.setdefault(present, present)
        return list(labels.items())


Visit = Annotated[_Visit, Depends()]
