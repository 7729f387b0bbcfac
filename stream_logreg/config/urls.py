"""What a setting that names a web address must look like."""

import re
from urllib.parse import urlsplit


def is_url(text: str, schemes: tuple[str, ...], without: str) -> bool:
    """Whether it names a host by one of the schemes, in visible ASCII but for those characters."""
    try:
        url = urlsplit(text)
        is_reachable = url.scheme in schemes and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return is_reachable and bool(re.fullmatch("[!-~]+", text)) and set(text).isdisjoint(without)
