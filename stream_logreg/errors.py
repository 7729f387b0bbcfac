"""Errors, sorted by who can put them right. A message names the cause and, if it can, the cure."""


class StreamLogregError(Exception):
    """Base of every error that is raised on purpose."""


class SettingError(StreamLogregError):
    """The call is wrong: a flag, a variable or a key of the config file. Exit status 2."""


class FatalError(StreamLogregError):
    """Trying again will not help until a person acts. Exit status 1."""


class UnavailableError(StreamLogregError):
    """A server failed or missed its deadline. What was asked of it may or may not have happened.

    The service recovers from this by itself; a one-off command exits with status 1.
    """
