"""What a page's address asks for. The browser alone reads `from`, `to` and `threshold`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self
from urllib.parse import urlencode


@dataclass(frozen=True)
class Address:
    model: str = ""  # A classifier, or a model that has classes.
    incident: str = ""
    segment: str = ""
    period: str = ""
    window: str = ""
    filter: str = ""
    sort: str = ""  # A column, after a minus sign for the highest first.
    rows: str = ""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls(**{one.name: query.get(one.name, "") for one in fields(cls)})

    @property
    def query(self) -> dict[str, str]:
        return {name: value for name, value in vars(self).items() if value}


def href(model: str = "", **more: str) -> str:
    """
    >>> href("spam/ham", segment="rate=80%")
    '?model=spam%2Fham&segment=rate%3D80%25'
    """
    return f"?{urlencode(Address(model, **more).query)}"
