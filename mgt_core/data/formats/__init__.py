"""File formats: bytes to rows of named values. What the values mean is decided in `schema`."""
