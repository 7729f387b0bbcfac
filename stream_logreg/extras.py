"""How to get an optional library, for someone who has only the installed package."""

import re
import shlex
import sys
from importlib import metadata


def install_command(extra: str) -> str:
    """Returns a command that installs the extra's libraries for the Python that is running.

    It names each library, because this package is on no public index.
    """
    try:
        requirements = metadata.requires("stream_logreg") or []
    except metadata.PackageNotFoundError:  # run from a clone that was never installed
        requirements = [f".[{extra}]; extra == '{extra}'"]
    marked = (re.fullmatch(rf"(.+?) *; extra == ['\"]{extra}['\"]", each) for each in requirements)
    libraries = [found[1] for found in marked if found]
    return shlex.join([sys.executable, "-m", "pip", "install", *libraries])
