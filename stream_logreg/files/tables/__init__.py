"""CSV, TSV and Parquet. Each row becomes the JSON event that a producer would have sent."""
