"""Where records come from: files, and topics merged by time."""
