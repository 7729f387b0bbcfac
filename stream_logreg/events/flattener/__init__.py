"""An event's fields, made flat and packed, whatever source they came from.

msgspec packs a run of events, and compiled code walks them. Whatever takes a library or a pattern
to decide, the walk asks of Python, and it keeps the answer for the events that follow.
"""
