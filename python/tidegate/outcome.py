from enum import StrEnum


class Outcome(StrEnum):
    FORWARD = "forward"
    BLOCK = "block"
    DROP = "drop"
