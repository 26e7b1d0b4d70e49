"""Everything that is kept on disk: run folders, trained detectors and the cache. Each has a format version."""
