"""YAML and JSON in, as kubectl reads them and with line numbers, and YAML out."""

from webhook.documents.document import Document
from webhook.documents.files import (
    LIMIT_BYTES,
    decode_text,
    read_bytes,
    refuse_special_file,
    source_name,
)
from webhook.documents.parsing import parse, read_file
from webhook.documents.writing import dump

__all__ = [
    "LIMIT_BYTES",
    "Document",
    "decode_text",
    "dump",
    "parse",
    "read_bytes",
    "read_file",
    "refuse_special_file",
    "source_name",
]
