"""Which fields the flags name. In a name, `*` stands for any characters."""

import fnmatch
import functools
import re
import unicodedata
from collections.abc import Callable, Iterable

from stream_logreg.config.model import EventSettings
from stream_logreg.events.event import MAX_NAME_LENGTH

FLAGS = ("ignore", "only", "categorical", "numeric", "text")


def canonical(text: str) -> str:
    """One spelling for text that Unicode can spell in several ways."""
    return unicodedata.normalize("NFC", text)


@functools.cache
def matcher(pattern: str) -> Callable[[str], object]:
    """
    >>> [bool(matcher("C*[1]")(name)) for name in ("C2[1]", "C21", "c2[1]")]
    [True, False, False]
    """
    return re.compile(fnmatch.translate(re.sub(r"[?\[]", r"[\g<0>]", canonical(pattern)))).match


def patterns_of(settings: EventSettings, flag: str) -> list[str]:
    return [settings.feature_name(each) for each in getattr(settings, flag)]


def patterns_of_crosses(settings: EventSettings) -> list[list[str]]:
    return [
        [settings.feature_name(canonical(each)) for each in cross.split(":")]
        for cross in settings.cross
    ]


def may_hold(name: str, pattern: str) -> bool:
    """Whether the pattern could match a field inside the one of this name."""
    start, star, _ = pattern.partition("*")
    return start.startswith(f"{name}.") or bool(star and f"{name}.".startswith(start))


class Selection:
    def __init__(self, settings: EventSettings) -> None:
        self._patterns = [(flag, each) for flag in FLAGS for each in patterns_of(settings, flag)]
        self._only = patterns_of(settings, "only")
        self.unmatched = set(self._patterns)  # for the cautions; it changes no result
        self._remembered = functools.lru_cache(2**14)(self._flags_of)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def flags_of(self, name: str, inherited: frozenset[str]) -> frozenset[str] | None:
        """The flags that name the field or one that holds it. None if nothing in it is kept."""
        find = self._remembered if len(name) <= MAX_NAME_LENGTH else self._flags_of
        return find(name, inherited)

    def _flags_of(self, name: str, inherited: frozenset[str]) -> frozenset[str] | None:
        matched = [(flag, each) for flag, each in self._patterns if matcher(each)(name)]
        self.unmatched.difference_update(matched)
        flags = inherited.union(flag for flag, _ in matched)
        is_wanted = self.keeps(flags) or any(may_hold(name, each) for each in self._only)
        return flags if is_wanted and "ignore" not in flags else None

    def note_columns(self, titles: Iterable[str]) -> None:
        """A table's reader drops columns itself, and finds them in any letter case."""
        for title in titles:
            self.unmatched -= {
                (flag, each)
                for flag, each in self.unmatched
                if matcher(each)(title) or each.casefold() == title.casefold()
            }

    def flags_inside(self, name: str) -> set[str]:
        """Those whose patterns could match a field inside this one."""
        return {flag for flag, each in self._patterns if may_hold(name, canonical(each))}

    def ignores(self, name: str) -> bool:
        matched = {
            each for each in self._patterns if each[0] == "ignore" and matcher(each[1])(name)
        }
        self.unmatched -= matched
        return bool(matched)

    def keeps_field(self, name: str) -> bool:
        flags = self.flags_of(name, frozenset())
        return flags is not None and self.keeps(flags)

    def keeps(self, flags: frozenset[str]) -> bool:
        return not self._only or "only" in flags
