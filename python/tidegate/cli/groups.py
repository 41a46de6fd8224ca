"""Groups of options that several commands share. Typer has none of its own."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


class OptionGroup:
    """A dataclass whose fields are options, each with a default."""

    def prepare(self) -> None:
        """Runs before the command."""


def with_groups(command: Command) -> Command:
    """Shows Typer each group's options in place of the parameter that takes the group."""
    own = inspect.signature(command).parameters
    groups = {
        name: each.annotation
        for name, each in own.items()
        if inspect.isclass(each.annotation) and issubclass(each.annotation, OptionGroup)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    shown = [each for name in own for each in members.get(name, {name: own[name]}).values()]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        given = {name: group(**{each: arguments.pop(each) for each in members[name]}) for name, group in groups.items()}
        for each in given.values():
            each.prepare()
        command(**given, **arguments)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])
    run.__annotations__ = {each.name: each.annotation for each in shown}
    del run.__wrapped__
    return run
