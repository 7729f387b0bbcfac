"""Records in, validated events out; predictions in, bytes out. No I/O."""
