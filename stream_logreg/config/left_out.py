"""Fields that `--ignore` or `--only` leave out stay out, whatever settings follow.

Such a field is often private, so only `--unset`, or an `--only` that names it, has it read again.
"""

import re
from collections.abc import Collection, Iterable

from msgspec import structs

from stream_logreg.config.model import LEFT_OUT, EventSettings
from stream_logreg.errors import SettingError

ONE_IGNORED = "ignore="  # in `--unset ignore=email`


def kept_out(
    before: EventSettings, given: EventSettings, unset: Collection[str] = ()
) -> EventSettings:
    """`given`, which also leaves out what `before` does, but for the lists that `unset` names.

    >>> kept_out(EventSettings(ignore=("email",)), EventSettings(ignore=("b",))).ignore
    ('email', 'b')
    """
    ignored = () if "ignore" in unset else [*before.ignore, *_respelled(before, given)]
    only = given.only if "only" in unset else given.only or before.only
    return structs.replace(given, ignore=_distinct(given, [*ignored, *given.ignore]), only=only)


def changed(before: EventSettings, given: EventSettings, unset: Collection[str]) -> EventSettings:
    """As `kept_out`, for a person's request. Raises `SettingError` if that is not clear."""
    for pattern in given.only if before.only and "only" not in unset else ():
        name = given.feature_name(pattern)
        holds_one = any(each.startswith(f"{name}.") for each in _names(before, before.only))
        if ("*" in name or holds_one) and not _covers(before, name):
            raise SettingError(
                f"--only {pattern} would read fields that --only {' '.join(before.only)} left out,"
                " and does not name them. If that is meant, also give --unset only"
            )
    events = kept_out(before, given, unset)
    for field in (each.removeprefix(ONE_IGNORED) for each in unset if each not in LEFT_OUT):
        name = events.feature_name(field)
        others = tuple(each for each in events.ignore if events.feature_name(each) != name)
        if others == events.ignore:
            listed = ", ".join(events.ignore) or "nothing"
            raise SettingError(f"--unset ignore={field}: --ignore names {listed}, and not that")
        events = structs.replace(events, ignore=others)
    return events


def within(own: EventSettings, other: EventSettings) -> EventSettings:
    """`own`, which then reads no field that `other` leaves out."""
    only = own.only or other.only
    if own.only and other.only:
        ours = [each for each in own.only if _covers(other, own.feature_name(each))]
        theirs = [each for each in _names(other, other.only) if _covers(own, each)]
        if not (only := _distinct(own, ours + theirs)):
            raise SettingError(
                f"--only {' '.join(own.only)} and --only {' '.join(other.only)} share no field"
            )
    ignored = [*own.ignore, *other.ignore, *_respelled(other, own)]
    return structs.replace(own, ignore=_distinct(own, ignored), only=only)


def newly_left_out(before: EventSettings, after: EventSettings) -> EventSettings:
    """`after`, with only those of its lists' entries that leave out more than `before` did."""
    ignored = tuple(each for each in after.ignore if each not in before.ignore)
    is_narrower = not all(_covers(after, name) for name in _names(before, before.only or ["*"]))
    return structs.replace(after, ignore=ignored, only=after.only if is_narrower else ())


def _respelled(before: EventSettings, after: EventSettings) -> list[str]:
    """A name starts at the features, so under another `--features` a field may have another."""
    if before.features == after.features:
        return []
    names, paths = _names(before, before.ignore), (f"{before.features}.", f"{after.features}.")
    # With nothing at the default path, the whole event is read.
    overlap = max(paths).startswith(min(paths)) or after.features == EventSettings().features
    return names + [f"{before.features}.{name}" for name in names if overlap]


def _covers(settings: EventSettings, name: str) -> bool:
    """Whether `--only` keeps all that the name or pattern stands for."""
    patterns = (re.escape(each).replace(r"\*", ".*") for each in _names(settings, settings.only))
    return not settings.only or any(re.fullmatch(rf"(?s){each}(\..*)?", name) for each in patterns)


def _names(settings: EventSettings, paths: Iterable[str]) -> list[str]:
    return list(map(settings.feature_name, paths))


def _distinct(settings: EventSettings, paths: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(settings.feature_name(path), path)
    return tuple(first.values())
