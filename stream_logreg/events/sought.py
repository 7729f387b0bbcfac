"""One value of a field, as an operator names it, in each form that it can be stored in."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from stream_logreg.config.model import ModelSettings
from stream_logreg.events.event import EXACT_WHOLE
from stream_logreg.events.fields import as_text
from stream_logreg.events.flattener.answers import shortened
from stream_logreg.events.flattener.flattener import Flattener
from stream_logreg.events.packed import CROSS_MARK, NO_FEATURES, Fields, pack, unpack
from stream_logreg.events.predictions import encode_json
from stream_logreg.events.selection import canonical, matcher
from stream_logreg.events.words import TEXT_MARK, words_of


class Sought:
    """Letter case does not count. Between two `*`, it is also found inside longer values, as it
    always is in a field that `--text` names."""

    def __init__(self, field: str, text: str, number_in: Callable[[str], float]) -> None:
        """`field` is a pattern for a feature's name. `number_in` reads text as a model does."""
        self._fields = matcher(field), matcher(f"{field}.*")
        self._is_partial = bool(re.fullmatch(r"(?s)\*.+\*", text))
        text = canonical(text[1:-1] if self._is_partial else text).strip()
        [read] = Flattener(ModelSettings()).flatten([{"x": text}], [None]).features
        own = as_text(unpack(read or NO_FEATURES).get("x", text))  # such as a date in ISO 8601
        self.number = number if abs(number := number_in(own)) < EXACT_WHOLE else None
        # It grows by those that are found, since an entity's key is a hash of its exact spelling.
        self.spellings = {text, shortened(text), own, *map(as_text, {self.number} - {None})}
        self.words = words_of(text)
        self.remaining: set[str] = set()  # fields where it has been seen, and is not to be removed
        self._folded = {each.casefold() for each in self.spellings}
        either = "|".join(map(re.escape, self._folded))
        self._find_inside = re.compile(rf"(?<![^\W_])(?:{either})(?![^\W_])").search

    def is_field(self, name: str) -> bool:
        """A field holds all that is inside it."""
        return any(matches(name.removesuffix("[]")) for matches in self._fields)

    def search(self, flat: Fields, is_text: Callable[[str], bool]) -> bool:
        """Whether these fields have it where it is sought. It adds to `spellings` and
        `remaining`."""
        is_found = False
        for field, text in _texts_in(flat):
            folded = text.casefold().strip(f" \t\n\r{TEXT_MARK}")
            is_equal, is_inside = folded in self._folded, self._find_inside(folded)
            if self.is_field(field) and (
                is_equal or (is_inside and (self._is_partial or is_text(field)))
            ):
                self.spellings.add(text)
                is_found = True
            elif is_inside or self._find_inside(field.casefold()):
                self.remaining.add(field.removesuffix("[]"))
        return is_found or any(
            self.is_field(field) and is_text(field) and {*self.words} <= {*tokens}
            for field, tokens in flat.items()
            if type(tokens) is list and self.words  # as a model that does not derive has a text
        )

    def may_be_in(self, texts: list[Any], any_word: bool = False) -> list[int]:
        """The places of those that need a closer look. Most are passed over without decoding."""
        words = self.words if any_word else sorted(self.words, key=len)[-1:]
        forms = {
            case(each)
            for each in (*self.spellings, *words)
            for case in (str, str.lower, str.upper, str.title)
        }
        needles = {form.encode() for form in forms} | {encode_json(form)[1:-1] for form in forms}
        if self.number is not None:
            needles |= {pack(self.number), b"%d" % round(self.number * 100)}
        search = re.compile(b"|".join(map(re.escape, needles)), re.IGNORECASE).search
        return [at for at, text in enumerate(texts) if text and search(text)]


def _texts_in(flat: Fields) -> Iterator[tuple[str, str]]:
    """Each value with its field. A cross gives one for each of its members."""
    for name, value in flat.items():
        for text in map(as_text, value if type(value) is list else [value]):
            fields = name.split(CROSS_MARK)
            yield from zip(fields, text.split(CROSS_MARK, len(fields) - 1), strict=False)
