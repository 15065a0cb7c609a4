"""The base of every part of the configuration."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable, and strict about keys: a misspelt one must not fall back to a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    def by_key(self) -> dict[str, Any]:
        """Each key's value. `dict(section)` would add any cached property that has been read."""
        return {name: getattr(self, name) for name in type(self).model_fields}
