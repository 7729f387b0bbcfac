"""What a word is, in any script."""

import functools
import unicodedata

MAX_WORD_LENGTH = 40  # a longer one is cut
TEXT_MARK = "\x02"  # starts a flat value that is to be split, whatever it looks like


@functools.lru_cache(2**12)
def folded(character: str) -> str:
    """A letter, mark or digit in lower case. A symbol, or a character of a script that has no
    spaces, is a word by itself, and stands between spaces. Anything else is a space."""
    kind = unicodedata.category(character)
    if kind in ("Sc", "So") or (kind == "Lo" and "\u2e80" <= character <= "\u9fff"):
        return f" {character} "
    return character.lower()[0] if kind[0] in "LMN" else " "


def words_of(text: str) -> list[str]:
    """
    >>> words_of("Won't ship: $5, नमस्ते 北京")
    ['won', 't', 'ship', '$', '5', 'नमस्ते', '北', '京']
    """
    return [word[:MAX_WORD_LENGTH] for word in "".join(map(folded, text)).split()]
