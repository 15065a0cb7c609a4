"""The base of every part of the configuration."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Immutable, and strict about keys: a misspelt one must not fall back to a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)
