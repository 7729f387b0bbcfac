"""Objects and lists that come in another form: as text that is not JSON, or as keys and values."""

import re
from contextlib import suppress
from typing import Any

from jiter import from_json

_KEY_NAMES = ("key", "name")
# A string; a call that wraps a value, such as np.float64(1.5); a word; a number; a parenthesis.
_PYTHON_TOKEN = re.compile(
    r"""(?sx) '((?:[^'\\]++|\\.)*+)' | "(?:[^"\\]++|\\.)*+"
    | (?<![\w.]) [A-Za-z_][\w.]*+ (?: \( ((?:[^()'"]++|'[^']*+')*+) \) )?
    | (?<=\d)\.(?!\d) | (?<=[{ ])-?\d++(?=:) | [()]"""
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null", "NaT": "null"}
_PYTHON_WORDS |= {".": ".0", "(": "[", ")": "]"}
_JSON_ESCAPES = {'"': r"\"", r"\'": "'", r"\x": r"\u00"}
_ESCAPE = re.compile(r'(?s)\\.|"')
# NumPy parts its items by spaces alone.
_NUMPY_GAP = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s++(?="))?|(?<=[\w\]])\s++(?=[-\w\[])')
_POSTGRES_TOKEN = re.compile(r'(?s)"(?:[^"\\]++|\\.)*+"|[^{},"\s]++|[{}]')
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
        translated = _PYTHON_TOKEN.sub(_python_as_json, text)
        if text[0] == "[" and "," not in _NUMPY_GAP.sub("", translated):
            translated = _NUMPY_GAP.sub(_numpy_as_json, translated)
        return from_json(translated.encode())
    with suppress(ValueError):
        if text[0] == "{" and '":' not in text and "':" not in text:
            return from_json(_POSTGRES_TOKEN.sub(_postgres_as_json, text).encode())
    return text


def _python_as_json(token: re.Match[str]) -> str:
    whole, string, argument = token[0], token[1], token[2]
    if string is not None:
        return '"' + _ESCAPE.sub(lambda each: _JSON_ESCAPES.get(each[0], each[0]), string) + '"'
    if argument:
        return _PYTHON_TOKEN.sub(_python_as_json, argument)
    return f'"{whole}"' if whole[0] in "-0123456789" else _PYTHON_WORDS.get(whole, whole)


def _numpy_as_json(gap: re.Match[str]) -> str:
    return gap[1] + "," * bool(gap[2]) if gap[1] else ","


def _postgres_as_json(token: re.Match[str]) -> str:
    item = token[0]
    is_json = item[0] == '"' or _JSON_NUMBER.fullmatch(item)
    return item if is_json else _POSTGRES_WORDS.get(item, f'"{item}"')


def from_pairs(items: list[Any]) -> dict[str, Any] | None:
    """The object that a list of keys and values stands for, or None if it is another list.

    >>> from_pairs([{"key": "n", "value": {"int_value": 3, "string_value": None}}])
    {'n': 3}
    >>> from_pairs([{"Name": "tag", "Value": "a"}, {"Name": "tag", "Value": "b"}])
    {'tag': ['a', 'b']}
    """
    values: dict[str, list[Any]] = {}
    for item in items:
        if type(item) is not dict:
            return None
        others = [name for name in item if not _is_slot(name) and name.lower() != "type"]
        if len(others) != 1 or others[0].lower() not in _KEY_NAMES:
            return None
        if type(key := item[others[0]]) is not str:
            return None
        values.setdefault(key, []).append(_filled_slot(item))
    if not any(_is_slot(name) for item in items for name in item):
        return None
    return {key: found[0] if len(found) == 1 else found for key, found in values.items()}


def _is_slot(name: str) -> bool:
    return name.endswith(("value", "Value", "values", "Values"))


def _filled_slot(holder: dict[str, Any]) -> Any:
    """GA4 and OpenTelemetry have a slot for each type, such as `int_value`, and fill one."""
    filled = {name: each for name, each in holder.items() if each is not None and _is_slot(name)}
    if len(filled) != 1:
        return filled or None
    [value] = filled.values()
    is_typed = type(value) is dict and 2 * sum(map(_is_slot, value)) > len(value)
    return _filled_slot(value) if is_typed else value
