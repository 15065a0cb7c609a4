"""What one record may hold. Each limit is far above real events, and bounds memory or time."""

MAX_RECORD_BYTES = 1 << 20  # Kafka's own default limit.
MAX_ID_BYTES = 512
MAX_TEXT_LENGTH = 256  # Of an action, a version, a segment value or a category.
MAX_DOCUMENT_BYTES = 64 << 20  # Of what cannot be streamed, such as one JSON array.
SHOWN_LENGTH = 2_000  # How much of a refused record is kept.
