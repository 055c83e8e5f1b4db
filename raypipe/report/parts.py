"""What a page is made of."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Page:
    facts: list[tuple[str, str]] = field(default_factory=list)  # the few figures at the top
    notes: list[str] = field(default_factory=list)
    sections: list[dict[str, Any]] = field(default_factory=list)

    def add(self, kind: str, title: str, text: str = "", **content: Any) -> None:
        """`kind` names a macro in page/sections.html. If there is `data`, its namesake in JavaScript draws it."""
        self.sections.append({"kind": kind, "title": title, "text": text, **content})
