"""What one record may hold. Each limit is far above real events, and bounds memory or time."""

MAX_RECORD_BYTES = 1 << 20  # Kafka's own default limit.
MAX_ROW_LINES = 1_000  # Of a CSV row with line breaks in its cells.
MAX_ID_BYTES = 512
MAX_TEXT_LENGTH = 256  # Of an action, a version, a segment value or a category.
MAX_EMBEDDING_LENGTH = 4_096
MAX_DOCUMENT_BYTES = 64 << 20  # Of what cannot be streamed, such as one JSON array.
MAX_UPLOAD_BYTES = 256 << 20  # Of an HTTP body, also once it is unpacked.
MAX_UPLOAD_RECORDS = 2_000_000
# Records times fields, in a post or a worker's step. Counting that many takes about a gigabyte.
MAX_CELLS = 40_000_000
SHOWN_LENGTH = 2_000  # How much of a refused record is kept.
