"""Why a form was refused, in the form's own words: by the label of a field, or by a line of its YAML."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tidegate.errors import Place, PolicyError, Problem
from tidegate.policies.documents import Document
from tidegate.policies.stored import StoredDocument, field_of, located
from tidegate.server.refusals import Invalid, Refusal

# By a field's name in the resource, such as `spec.celExpression`: its name in the form, and its label there.
Labels = Mapping[str, tuple[str, str]]

_RESOURCE = re.compile(r'[A-Z]\w+( "[^"]*")?: ')


@dataclass(frozen=True)
class Fault:
    text: str
    # The name of the form's field, and what the page calls that field or line.
    field: str | None = None
    label: str | None = None
    # The faulty line, with a mark below it.
    excerpt: str = ""


def faults_of(error: Refusal | PolicyError, form: Labels | Document) -> list[Fault]:
    """`form` is the YAML itself where the form is one box of it."""
    problems = error.problems if isinstance(error, Invalid | PolicyError) else []
    if not problems:
        if not (isinstance(error, Refusal) and error.field):
            return [Fault(str(error))]
        own = StoredDocument.of(form.data).label if isinstance(form, Document) else "form"
        problems = [Problem(str(error), Place(f"{own} {error.field}"))]
    return [_on_a_line(each, form) if isinstance(form, Document) else _of_a_field(each, form) for each in problems]


def in_text(problem: Problem) -> Fault:
    """Of a problem that has its line in the box `yaml`."""
    return replace(_plain(problem), field="yaml", label=f"Line {problem.place.line}")


def _on_a_line(problem: Problem, document: Document) -> Fault:
    if field_of(problem.place)[0] != StoredDocument.of(document.data).label:
        return Fault(problem.message if not problem.hint else f"{problem.message} ({problem.hint})")
    return in_text(located(problem, document))


def _of_a_field(problem: Problem, labels: Labels) -> Fault:
    fault, name = _plain(problem), problem.place.file.partition(" ")[2]
    # A check of several fields is placed at what holds them, and quotes the one that it misses.
    quoted = [each for each in labels if each.startswith(name) and f'"{each.rpartition(".")[2]}"' in fault.text]
    within = [each for each in labels if re.match(rf"{re.escape(each)}\b", name)]
    if not (known := max(quoted + within, key=len, default=None)):
        return replace(fault, text=problem.message)
    text = re.sub(
        rf"^({re.escape(name)}|{re.escape(name.rpartition('.')[2])})\b:? (?=\w)| in (spec|metadata)[\w.]*",
        "",
        fault.text,
    )
    if known in quoted:
        text = "must be filled in" if " needs " in text else text.replace(known.rpartition(".")[2], labels[known][1])
    return Fault(text, *labels[known], fault.excerpt)


def _plain(problem: Problem) -> Fault:
    """Without the resource's kind and name, which the page has."""
    named = _RESOURCE.match(problem.message)
    text = problem.message[named.end() if named else 0 :]
    if problem.place.text.strip():
        return Fault(text, excerpt="\n".join(problem.render().split("\n")[-2:]))
    return Fault(f"{text} ({problem.hint})" if problem.hint else text)
