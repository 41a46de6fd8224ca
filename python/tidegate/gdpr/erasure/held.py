"""Telling whether an erasure would take the data of someone who is under a legal hold."""

from functools import cache

from tidegate.gdpr.erasure.request_table import Book
from tidegate.gdpr.erasure.survey import Key
from tidegate.gdpr.lineage import TopicInfo
from tidegate.gdpr.subject import Subject, digest_of
from tidegate.vault import MasterKey


class HeldPeople:
    """Everybody under a hold but the person who is being erased."""

    def __init__(self, book: Book, master: MasterKey, subject: Subject) -> None:
        self._master = master
        holds = [hold for hold in book.holds() if hold.digest != subject.digest(master)]
        self._digests = {hold.digest for hold in holds}
        # By tag. A hold of the first release kept no identifier, but a later hold on the same person has it.
        known = {hold.digest: identifier for hold in holds if (identifier := book.held_identifier(hold))}
        self._identifiers = {(hold.tag.lower(), known.get(hold.digest)) for hold in holds}

    def has(self, tag: str, identifier: str) -> bool:
        return digest_of(self._master, tag, identifier) in self._digests

    def mark(self, topic: TopicInfo, keys: list[Key]) -> None:
        """Those with a record that names one of them, or that may."""
        hashed = cache(lambda tag: self._hashed(topic, tag))

        def is_held(tag: str, text: str) -> bool:
            texts = hashed(tag.lower())
            return self.has(tag, text) or texts is None or text in texts

        for key in keys if self._digests else ():
            key.held |= key.has_unnamed or any(is_held(tag, text) for tag, text in key.others)

    def _hashed(self, topic: TopicInfo, tag: str) -> set[str] | None:
        """Their hashes and tokens in a topic. None where some cannot be worked out."""
        forms = {each.hashes: each for each in topic.fields if each.hashes and each.tag.lower() == tag}
        texts: set[str] = set()
        for identifier in (identifier for held, identifier in self._identifiers if held == tag and forms):
            if identifier is None or any(each.is_lost for hashes in forms for each in hashes):
                return None
            texts.update(*(each.texts(identifier) for each in forms.values()))
        return texts
