"""Turns of phrase that incidents share."""

from math import floor, log10


def where(segment: str) -> str:
    return "" if segment == "all" else f" in {segment}"


def figure(value: float) -> str:
    """Three digits, and never an exponent.

    >>> figure(0.012345), figure(2.5), figure(12345.6)
    ('0.0123', '2.50', '12,346')
    """
    return f"{value:,.{max(2 - floor(log10(abs(value))), 0) if value else 0}f}"


def percent(share: float) -> str:
    """
    >>> percent(0.01234), percent(0.456), percent(-0.1)
    ('1.23%', '45.6%', '0%')
    """
    return f"{figure(100 * min(max(share, 0), 1))}%"


def change(share: float) -> str:
    """Nothing can fall by more than all of it."""
    return f"{max(share, -1):+.0%}"
