"""Single decisions, as Parquet, and the result of an audit."""

from typing import cast, get_args

import pyarrow as pa
import pyarrow.parquet as pq
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from baserate.counts.tallies import END_OF_TIME
from baserate.engine.audits import audit_result
from baserate.engine.row_forms import Form, rows_of
from baserate.errors import BaserateError
from baserate.runtime.http.queries import Queries, encode, instant, json_response

_PERIOD = ("model", "start", "end")
_HEADERS = {"Cache-Control": "no-store"}


class RowQueries(Queries):
    @property
    def routes(self) -> list[Route]:
        return [Route("/v1/rows", self._rows), Route("/v1/audit", self._audit)]

    def _rows(self, request: Request) -> Response:
        query = request.query_params
        form, count = query.get("form", "export"), query.get("count", "0")
        if form not in get_args(Form):
            raise BaserateError(f"`form` must be one of {', '.join(get_args(Form))}")
        if not (count.isdecimal() and len(count) < 10):
            raise BaserateError("`count` must be a whole number")

        def parquet(name: str) -> bytes:
            span, sink = _span(request), pa.BufferOutputStream()
            rows = self._read(name, lambda one: rows_of(one, cast(Form, form), *span, int(count)))
            pq.write_table(rows, sink)
            return bytes(sink.getvalue())

        body = self._one(request, parquet, (*_PERIOD, "form", "count"))
        return Response(body, headers=_HEADERS, media_type="application/vnd.apache.parquet")

    def _audit(self, request: Request) -> Response:
        def result(name: str) -> bytes:
            return encode(self._read(name, lambda one: audit_result(one, *_span(request))))

        return json_response(self._one(request, result, _PERIOD))


def _span(request: Request) -> tuple[int, int]:
    return instant(request, "start") or 0, instant(request, "end") or END_OF_TIME
