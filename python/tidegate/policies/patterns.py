"""Topic names and prefixes."""

import re
from dataclasses import dataclass

TOPIC_NAME = re.compile(r"(?!\.\.?$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class Pattern:
    """One topic, or with `wild` every topic that starts with `head` and ends with `tail`."""

    head: str
    wild: bool = False
    tail: str = ""

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        head, star, tail = text.partition("*")
        return cls(head, bool(star), tail)

    def __str__(self) -> str:
        return self.fill("*")

    def fill(self, matched: str) -> str:
        return self.head + matched + self.tail if self.wild else self.head

    def matches(self, topic: str) -> bool:
        if not self.wild:
            return topic == self.head
        return topic.startswith(self.head) and topic[len(self.head) :].endswith(self.tail)

    def overlaps(self, prefix: "Pattern") -> bool:
        """Whether some topic could match both. `prefix` has no tail."""
        if not self.wild:
            return prefix.matches(self.head)
        if not prefix.wild:
            return self.matches(prefix.head)
        return self.head.startswith(prefix.head) or prefix.head.startswith(self.head)
