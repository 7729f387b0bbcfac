"""Users' text stays text: no control character reaches a terminal, a log, a page or a metric.

Whatever writes to one of these applies its rule from here, so no message has to.
"""

import json
import re
import shlex

_BEYOND_ASCII = re.compile(r"[^\n -~]+")


def printable(text: str) -> str:
    r"""
    >>> print(printable("né\n\x1b[31m"))
    né\n\x1b[31m
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def metric_label(text: str) -> str:
    r"""Different texts give different labels, since Prometheus refuses a series that repeats.

    >>> print(*map(metric_label, ["a\n", r"a\n", r"'a\n'"]))
    'a\n' a\n "'a\\n'"
    """
    could_be_repr = text.startswith(("'", '"')) and "\\" in text
    return text if text.isprintable() and not could_be_repr else repr(text)


def printable_json(encoded: bytes) -> bytes:
    r"""The same values. JSON itself escapes only the first 32 control characters.

    >>> print(printable_json('"né\x9b"'.encode()).decode())
    "né\u009b"
    """
    if encoded.isascii() and b"\x7f" not in encoded:
        return encoded
    return _BEYOND_ASCII.sub(_escaped_run, encoded.decode()).encode()


def _escaped_run(found: re.Match[str]) -> str:
    if found[0].isprintable():
        return found[0]
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in found[0])


def shell_word(text: str) -> str:
    r"""For a command that is printed to be pasted.

    >>> print(shell_word("a b"), shell_word("it's\n"))
    'a b' $'it\x27s\x0a'
    """
    if text.isprintable():
        return shlex.quote(text)
    data = text.encode(errors="surrogateescape")
    spelled = (chr(b) if 32 <= b < 127 and chr(b) not in "'\\" else f"\\x{b:02x}" for b in data)
    return f"$'{''.join(spelled)}'"
