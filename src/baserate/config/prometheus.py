"""What `/metrics` may hold."""

from pydantic import Field

from baserate.config.section import Section


class Prometheus(Section):
    # For the models' series in one process; the default has room for about 100 segments.
    max_series: int = Field(20_000, ge=100, le=1_000_000)
