import signal
from contextlib import suppress
from typing import Annotated

from tidegate.cli.options import option


def demo(
    records: Annotated[
        int | None, option("--records", min=1, metavar="N", help="End after N records, not at Ctrl-C.")
    ] = None,
) -> None:
    """Watch the worker at work, on an embedded broker with sample traffic and policies."""
    from tidegate.cli.demo_view import DemoView
    from tidegate.demo import Demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Demo(records) as running, DemoView(running) as view, suppress(KeyboardInterrupt):
        while running.advance():
            view.update()
