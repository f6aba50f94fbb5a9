"""The result of one check."""

from typing import NamedTuple

OK, NOTE, WARN, FAIL = "ok", "note", "warn", "FAIL"  # only FAIL means "not ready to fly"


class Finding(NamedTuple):
    level: str
    subject: str
    text: str  # for a problem, with its fix

    def __str__(self) -> str:
        return f"{self.level:<5} {self.subject:<12} {self.text}"
