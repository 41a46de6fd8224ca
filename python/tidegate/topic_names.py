"""Telling Tidegate's own topics from the users', under whichever prefix an installation has."""

from collections.abc import Collection

DEFAULT_PREFIX = "_tidegate."
# Every installation has the first three, and together they are not likely to be anyone else's.
_KINDS = (
    "counts violations routes positions workers replays resources server audit figures alerts keys keychain erasures "
    "requests"
)
_SUFFIXES = [f"{kind}.v1" for kind in _KINDS.split()]


def internal_names(prefix: str) -> set[str]:
    return {prefix + suffix for suffix in _SUFFIXES}


def installations(topics: Collection[str]) -> set[str]:
    """The prefix of each installation that these topics show."""
    first, *others = _SUFFIXES[:3]
    prefixes = (name.removesuffix(first) for name in topics if name.endswith(first))
    return {prefix for prefix in prefixes if all(prefix + suffix in topics for suffix in others)}


def mistaken_prefix(topics: Collection[str], prefix: str) -> str | None:
    """A hint, where no worker has run under this prefix and one has under another."""
    if (found := installations(topics)) and prefix not in found:
        return f"no worker has run with --topic-prefix {prefix}, but some have with {' and '.join(sorted(found))}"
    return None


def internal_among(topics: Collection[str], prefix: str = DEFAULT_PREFIX) -> set[str]:
    """Kafka's own topics, and those of every installation. `prefix` is one that need not have all of its yet."""
    known = {name for each in {prefix, *installations(topics)} for name in internal_names(each)}
    return {name for name in topics if name in known or name.startswith((DEFAULT_PREFIX, "__"))}


def ordinary(topics: Collection[str], prefix: str = DEFAULT_PREFIX) -> list[str]:
    """Those to offer when no topic was named, in order. By custom, a name that starts with _ is some system's own."""
    internal = internal_among(topics, prefix)
    return sorted(name for name in topics if name[0] != "_" and name not in internal)
