"""Objects and lists that come in another form: as text that is not JSON, or as keys and values."""

import functools
import math
import re
from contextlib import suppress
from typing import Any

from jiter import from_json

from stream_logreg.events.event import MAX_VALUE

MAX_BESIDE_VALUE = 3  # members of a pair, such as its key, its type and its namespace
_MAX_SLOTS = 16
# Under these names, a list with numbers for values may as well be one of line items.
_ITEM_NAMES = ("name", "id")
# An unclosed string takes the rest of the text, so that no later quote scans that again.
_STRING = r'"(?:[^"\\]++|\\.?)*+"?'
# A string; the start of a call, such as np.float64(; its dtype; a word; a number; a parenthesis.
_PYTHON_TOKEN = re.compile(
    rf"""(?sx) u?'((?:[^'\\]++|\\.?)*+)('?) | {_STRING}
    | (?<![\w.]) (?:-(?=inf))? [A-Za-z_][\w.]*+ \(? | ,\ (?:dtype|tzinfo)=[\w.]++
    | (?<=\d)\.(?!\d) | (?<=[{{ ])-?\d++(?=:) | [()]"""
)
_PYTHON_WORDS = {"True": "true", "False": "false", ".": ".0"}
_PYTHON_WORDS |= dict.fromkeys(["None", "nan", "NaT", "inf", "-inf"], "null")
_JSON_ESCAPES = {'"': r"\"", r"\'": "'", r"\x": r"\u00"}
_ESCAPE = re.compile(r'(?s)\\.|"')
# NumPy parts its items by spaces alone.
_NUMPY_GAP = re.compile(rf'({_STRING})(\s++(?="))?|(?<=[\w\]])\s++(?=[-\w\[])')
_POSTGRES_TOKEN = re.compile(rf'(?s){_STRING}|[^{{}},"\s]++|[{{}}]')
_POSTGRES_WORDS = {"{": "[", "}": "]", "NULL": "null", "NaN": "null"}
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?", re.ASCII)


def from_text(text: str) -> Any:
    """The object or list that Python, NumPy or Postgres has written so. Any other text as it is.

    >>> [from_text(each) for each in ("{'a': None}", "[1.  2.5]", '{1,"b c",d}', "(see below)")]
    [{'a': None}, [1.0, 2.5], [1, 'b c', 'd'], '(see below)']
    """
    if text[:1] + text[-1:] not in ("{}", "[]", "()") or (text[0] == "(" and ", " not in text):
        return text
    with suppress(ValueError):
        closers: list[str] = []
        translated = _PYTHON_TOKEN.sub(functools.partial(_python_as_json, closers), text)
        translated += ")" * len(closers)  # which is then no JSON
        if text[0] == "[" and "," not in _NUMPY_GAP.sub("", translated):
            translated = _NUMPY_GAP.sub(_numpy_as_json, translated)
        return from_json(translated.encode())
    with suppress(ValueError):
        if text[0] == "{" and '":' not in text and "':" not in text:
            return from_json(_POSTGRES_TOKEN.sub(_postgres_as_json, text).encode())
    return text


def _python_as_json(closers: list[str], token: re.Match[str]) -> str:
    """`closers` are for the parentheses that are open. A call stands for its one argument, but a
    date's for the list of them."""
    whole, string = token[0], token[1]
    if string is not None:
        escaped = _ESCAPE.sub(lambda each: _JSON_ESCAPES.get(each[0], each[0]), string)
        return '"' + escaped + '"' * len(token[2])
    if whole[0] == '"':
        return whole
    if whole.endswith("("):
        is_list = whole == "(" or whole.startswith("datetime.")
        closers.append("]" * is_list)
        return "[" * is_list
    if whole == ")" and closers:
        return closers.pop()
    if whole[-1].isdigit() and whole[0] in "-0123456789":
        return f'"{whole}"'
    return "" if whole[0] == "," else _PYTHON_WORDS.get(whole, whole)


def _numpy_as_json(gap: re.Match[str]) -> str:
    return gap[1] + "," * bool(gap[2]) if gap[1] else ","


def _postgres_as_json(token: re.Match[str]) -> str:
    item = token[0]
    is_json = item[0] == '"' or _JSON_NUMBER.fullmatch(item)
    return item if is_json else _POSTGRES_WORDS.get(item, f'"{item}"')


def from_pairs(items: list[Any], may_be_items: bool = False) -> dict[str, Any] | None:
    """The object that a list of keys and values stands for, or None if it is another list.

    If it `may_be_items` of an order, the object also has their count, names and total.

    >>> from_pairs([{"key": "n", "value": {"int_value": 3, "string_value": None}}])
    {'n': 3}
    >>> from_pairs([{"Name": "tag", "Value": "a"}, {"Name": "tag", "Value": "b"}])
    {'tag': ['a', 'b']}
    >>> from_pairs([{"name": "hat", "value": 9.5}], may_be_items=True)
    {'#': 1, 'name': ['hat'], 'value': 9.5, 'hat': 9.5}
    """
    values: dict[str, list[Any]] = {}
    key_name, has_slots = "", False
    for item in items:
        if type(item) is not dict or len(item) > _MAX_SLOTS:
            return None
        key_name, slots = _layout_of(tuple(item))
        if not key_name or type(key := item[key_name]) not in (str, int, type(None)):
            return None
        has_slots |= bool(slots)
        if key is not None:
            values.setdefault(str(key), []).append(_filled_slot(item, slots))
    if not (values and has_slots):
        return None
    pairs = {key: found[0] if len(found) == 1 else found for key, found in values.items()}
    if may_be_items and key_name.lower() in _ITEM_NAMES:
        sizes = [each for found in values.values() for each in found]
        if all(type(each) in (int, float) and abs(each) <= MAX_VALUE for each in sizes):
            return {"#": len(sizes), key_name: list(values), "value": math.fsum(sizes)} | pairs
    return pairs


@functools.lru_cache(2**8)
def _layout_of(names: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Of an object's members: the one that may hold a key, if any, and those for a value."""
    slots = tuple(filter(_is_slot, names))
    others = [name for name in names if name not in slots]
    keys = [name for name in others if name.lower() == "key" or name.endswith(("Key", "_key"))]
    if len(keys) == 1 and len(others) <= MAX_BESIDE_VALUE:
        return keys[0], slots
    others = [name for name in others if name.lower() != "type"]
    return others[0] if len(others) == 1 and others[0].lower() in _ITEM_NAMES else "", slots


def _is_slot(name: str) -> bool:
    return name.endswith(("value", "Value", "values", "Values"))


def _filled_slot(holder: dict[str, Any], slots: tuple[str, ...]) -> Any:
    """GA4 and OpenTelemetry have a slot for each type, such as `int_value`, and fill one."""
    filled = [name for name in slots if holder[name] is not None]
    if len(filled) != 1:
        return {name: holder[name] for name in filled} or None
    if type(value := holder[filled[0]]) is dict and len(value) <= _MAX_SLOTS:
        inner = _layout_of(tuple(value))[1]
        return _filled_slot(value, inner) if 2 * len(inner) > len(value) else value
    return value
