"""From an event's fields to x: names into slots, and numbers scaled. No I/O."""
