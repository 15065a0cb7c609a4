"""The shorthand of the sources' queries."""

import re

# Grafana's own escaping of quotes differs between versions, so values go in raw strings, and the
# variables offer none with a backtick.
_PROCESS = 'job=~"$job", instance=~"$instance"'
_MODEL = _PROCESS + ", model=`${model:raw}`"
_VERSION = _MODEL + ", model_version=`${version:raw}`"
_SEGMENT = _VERSION + ", segment=`${segment:raw}`"
_IN_WINDOW = ", window=`${window:raw}`"
SELECTORS = {
    "process": _PROCESS,
    "model": _MODEL,
    "model_window": _MODEL + _IN_WINDOW,
    "version": _VERSION,
    "segments": _VERSION + _IN_WINDOW,
    "segment": _SEGMENT,
    "window": _SEGMENT + _IN_WINDOW,
    "matured": _SEGMENT + ', window="matured"',
}
WITHOUT_BACKTICKS = "/^[^`]*$/"


def expand(query: str) -> str:
    """`max` keeps a line whole when another worker takes the model over."""
    if re.fullmatch(r"\w+", query):
        query = f"max({query}{{@window}})"
    return re.sub(rf"@({'|'.join(SELECTORS)})\b", lambda match: SELECTORS[match[1]], query.strip())
