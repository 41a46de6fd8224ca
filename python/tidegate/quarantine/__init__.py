"""Blocked records: listing and showing them, and passing their originals through today's policies."""

from tidegate.quarantine.contents import Contents
from tidegate.quarantine.entries import Entry, EntryId, Filter
from tidegate.quarantine.reader import NoSuchEntry, Quarantine, quarantines_of
from tidegate.quarantine.replaying import Replayed, replay
from tidegate.quarantine.states import REPLAYS

__all__ = [
    "REPLAYS",
    "Contents",
    "Entry",
    "EntryId",
    "Filter",
    "NoSuchEntry",
    "Quarantine",
    "Replayed",
    "quarantines_of",
    "replay",
]
