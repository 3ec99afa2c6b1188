"""A thread that reads the log and sends spans. A slow collector delays only this thread."""

import logging
import threading
from contextlib import closing, suppress
from itertools import takewhile

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from events.codec import decode
from events.home.paths import Home
from events.log.reader import Reader, Row
from events.version import VERSION
from projections.views.spans import Span, Spans

POLL_SECONDS = 1
FINISH_SECONDS = 3
MAX_KEPT_SESSIONS = 1_000
BATCH_SPANS = 200
SCOPE = InstrumentationScope("orq", VERSION)


class Exporter(threading.Thread):
    def __init__(self, home: Home, after: int, content: bool) -> None:
        super().__init__(name="otel", daemon=True)
        self.home, self.after = home, after
        self.content = content
        self.leaving = threading.Event()
        self.sessions: dict[str, Spans] = {}  # the least recently used first
        own = Resource.create({"service.name": "orq", "service.version": VERSION})
        self.resource = own.merge(OTELResourceDetector().detect())

    def finish(self) -> None:
        self.leaving.set()
        self.join(FINISH_SECONDS)

    def run(self) -> None:
        try:
            collector = OTLPSpanExporter()
            with closing(Reader(self.home.log)) as reader:
                while not self.leaving.wait(POLL_SECONDS):
                    self._catch_up(reader, collector)
                self._catch_up(reader, collector)
        except Exception as error:
            logging.getLogger(__name__).error("telemetry_off why=%s", error)

    def _catch_up(self, reader: Reader, collector: OTLPSpanExporter) -> None:
        while rows := reader.page("1", (), self.after):
            ended = (_feed(self._spans(reader, row), row) for row in rows)
            spans = [self._readable(span) for span in ended if span]
            for first in range(0, len(spans), BATCH_SPANS):
                collector.export(spans[first : first + BATCH_SPANS])  # retries, then logs
            self.after = rows[-1].seq

    def _spans(self, reader: Reader, row: Row) -> Spans:
        """The fold of the row's session, up to that row."""
        if (spans := self.sessions.pop(row.session, None)) is None:
            spans = Spans(row.session, self.content)
            for earlier in takewhile(lambda old: old.seq < row.seq, reader.rows(row.session)):
                _feed(spans, earlier)
        self.sessions[row.session] = spans
        if len(self.sessions) > MAX_KEPT_SESSIONS:
            del self.sessions[next(iter(self.sessions))]
        return spans

    def _readable(self, span: Span) -> ReadableSpan:
        def context(id: int) -> SpanContext:
            return SpanContext(span.trace, id, False, TraceFlags(TraceFlags.SAMPLED))

        return ReadableSpan(
            span.name,
            context(span.id),
            context(span.parent) if span.parent else None,
            self.resource,
            span.attributes | ({"error.type": span.error} if span.error else {}),
            kind=SpanKind.CLIENT if span.client else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if span.error else StatusCode.UNSET),
            start_time=int(span.start * 1e9),
            end_time=int(span.end * 1e9),
            instrumentation_scope=SCOPE,
        )


def _feed(spans: Spans, row: Row) -> Span | None:
    with suppress(LookupError, ValueError, RecursionError):  # a damaged event costs only its span
        return spans.feed(decode(row.data))
    return None
