"""Records' bytes as JSON objects, out of their envelopes. What is no such object is named."""

import re
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from jiter import from_json

from stream_logreg.buffers import joined
from stream_logreg.config.model import HEADER_PREFIX
from stream_logreg.events.connect import by_connect_schema
from stream_logreg.events.event import MAX_DEPTH, MAX_EVENT_BYTES, MAX_KEY_BYTES
from stream_logreg.events.fields import as_object
from stream_logreg.events.records import BadEventError, Faults, Reason, Record, Records

_decode = msgspec.json.Decoder().decode
_DEEPEST_TEXT = 200  # jiter's limit. msgspec's is what is left of the interpreter's stack
_NESTED = (dict, list)
_CONVERT = "convert it to CSV, Parquet or JSON Lines"
# How the files and records of other formats begin.
_OTHER_FORMATS = {
    rb"(?s)PK\x03\x04.*(xl/|\[Content_Types]|opendocument)|\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"PK\x03\x04": "a ZIP archive",
    rb"Obj\x01": "an Avro container file",
    rb"(?i)(\s|%.*\n)*+@relation\s": "ARFF",
    rb"(#.*\n)*+[-+]?[\d.]++(,\d+)*+( +qid:\d+)?( +\d+:[-+\d.eE]++)++ *(#|\r?\n|\Z)": "libsvm",
    rb"[-+]?[\d.]++( +[\d.]++){0,2} ?('?[^\s|,;]*)\|[^\s|]* +[^\s|]": "Vowpal Wabbit text",
}


def read_documents(
    records: Records, paths: Collection[str], faults: Faults
) -> list[dict[str, Any]]:
    """Kafka Connect's `schema` and `payload` wrapping is taken off, unless `paths` go through it.
    A record that holds no object gets an empty one, and a fault. A header that a path names is
    put in, with that path as its key."""
    texts = records.values.tolist()
    if any(decoded := records.decoded.tolist()):
        texts = [own or text for own, text in zip(decoded, texts, strict=True)]
        doubtful: Iterable[int] = range(len(texts))
    else:
        doubtful = np.flatnonzero(
            (records.sizes > MAX_KEY_BYTES) | ~records.values.astype(bool)
        ).tolist()
    for row in doubtful:
        if error := _why_unread(texts[row], records.keys[row]):
            faults.note(row, error)
            texts[row] = b"{}"

    documents: list[Any] = []
    remaining = map(_decode, texts)
    while len(documents) < len(texts):
        try:
            documents.extend(remaining)
        except (ValueError, RecursionError):
            documents.append(_decode_leniently(texts[row := len(documents)], records, row, faults))
    for row in _may_be_too_deep(texts):
        documents[row] = _decode_leniently(texts[row], records, row, faults)
    for row, each in enumerate(documents):
        if type(each) is not dict or len(each) == 1 or "payload" in each:
            try:
                documents[row] = _opened(each, texts[row], paths)
            except BadEventError as error:
                faults.note(row, error)
                documents[row] = {}
    add_headers(documents, records, paths)
    return documents


def add_headers(documents: list[dict[str, Any]], records: Records, paths: Iterable[str]) -> None:
    """As in Kafka's own clients, the last header of a name is the one that counts."""
    named = {p.removeprefix(HEADER_PREFIX): p for p in paths if p.startswith(HEADER_PREFIX)}
    for row in np.flatnonzero(records.headers).tolist() if named else ():
        for name, value in records.headers[row]:
            if name in named:
                text = None if value is None else value.decode(errors="backslashreplace")
                documents[row][named[name]] = text


def _decode_leniently(text: bytes, records: Records, row: int, faults: Faults) -> Any:
    """jiter has the last word. It is slower, but reads the NaN that Python writes."""
    try:
        return from_json(text)
    except ValueError as error:
        faults.note(row, _why_no_json(text, records[row], error))
        return {}


def _may_be_too_deep(texts: list[bytes]) -> list[int]:
    if max(map(len, texts), default=0) < 2 * _DEEPEST_TEXT:
        return []
    data, starts = joined(texts)
    openings = np.flatnonzero(data | 0x20 == ord("{"))  # which [ differs from by that one bit
    return list(np.flatnonzero(np.diff(openings.searchsorted(starts)) >= _DEEPEST_TEXT).tolist())


def read_document(record: Record, paths: Collection[str] = ()) -> dict[str, Any]:
    """Raises `BadEventError`.

    >>> read_document(Record("", 0, 0, None, None, b'{"schema": null, "payload": {"x": NaN}}'))
    {'x': nan}
    """
    [document] = read_documents(Records.of([record]), paths, faults := Faults())
    if faults:
        raise faults[0].copy()
    return document


def note_too_deep(documents: list[dict[str, Any]], faults: Faults) -> None:
    """The limit on depth holds for what is not read, too."""
    if _is_too_deep(documents):
        for row, document in enumerate(documents):
            if _is_too_deep([document]):
                faults.note(row, too_deep())


def _is_too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_DEPTH + 1):
        members = [each.values() if type(each) is dict else each for each in level if each]
        level = [each for each in chain.from_iterable(members) if type(each) in _NESTED]
        if not level:
            return False
    return True


def _why_unread(text: bytes | BadEventError | None, key: bytes | None) -> BadEventError | None:
    if text is None:
        return BadEventError(Reason.DELETED, "a tombstone teaches nothing")
    if isinstance(text, BadEventError):
        return text
    if len(text) > MAX_EVENT_BYTES:
        return BadEventError(Reason.TOO_LARGE, f"the event is over {MAX_EVENT_BYTES} bytes")
    if len(key or b"") > MAX_KEY_BYTES:
        return BadEventError(Reason.TOO_LARGE, f"the key is over {MAX_KEY_BYTES} bytes")
    return None


def _opened(value: Any, text: bytes, paths: Iterable[str]) -> dict[str, Any]:
    document = as_object(value)
    if type(document) is dict and len(document) == 2 and document.keys() == {"schema", "payload"}:
        document = _unwrap(document, paths)
    if type(document) is not dict:
        fault = "an event is a JSON object, not "
        is_twice = text.lstrip().startswith((b'"[', b'"\\"'))
        raise BadEventError.quoting(
            Reason.MALFORMED, fault, document, "; it is encoded twice" * is_twice
        )
    return document


def other_format(start: bytes) -> str | None:
    """What to say of bytes that are in a format which is not read."""
    names = (name for form, name in _OTHER_FORMATS.items() if re.match(form, start))
    return next((f"it is {name}; {_CONVERT}" for name in names), None)


def too_deep() -> BadEventError:
    return BadEventError(Reason.TOO_DEEP, f"the event is nested more than {MAX_DEPTH} deep")


def _unwrap(wrapped: dict[str, Any], paths: Iterable[str]) -> Any:
    if wrapped["payload"] is None:
        raise BadEventError(Reason.DELETED, "a tombstone teaches nothing")
    payload = by_connect_schema(wrapped["schema"], as_object(wrapped["payload"]))
    is_named = any(f"{path}.".startswith("payload.") for path in paths)
    return {"payload": payload} if is_named else payload


def _why_no_json(text: bytes, record: Record, error: ValueError) -> BadEventError:
    if "recursion limit" in str(error):
        return too_deep()
    return BadEventError(Reason.MALFORMED, _describe(text, record, error))


def _describe(text: bytes, record: Record, error: ValueError) -> str:
    has_schema = text[:1] in (b"\0", b"\1") or "__value_schema_id" in dict(record.headers or ())
    if record.topic and has_schema:
        return "it looks like Avro, Protobuf or JSON Schema, which need --schema-registry URL"
    if named := other_format(text):
        return named
    fault = f"it is not JSON: {str(error).replace('line 1 ', '')}"
    if b"\0" in text or "invalid unicode" in fault:
        return f"{fault}; it is not UTF-8 text" + ", so give --encoding" * (not record.topic)
    if record.topic:
        return fault
    if text.strip() in (b"[", b"{") or b"}\r{" in text:
        return f"{fault}; each line holds one whole event, as `jq -c` writes them"
    if b"}{" in text and "trailing characters" in fault:
        return f"{fault}; it holds several events, so put each on its own line with `jq -c`"
    is_table = not text.lstrip().startswith(b"{")
    return fault + "; to read a table, name the file .csv or give --separator" * is_table
