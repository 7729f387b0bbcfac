"""A live model's state log: its entries, reading it, writing it, takeover and retention."""
