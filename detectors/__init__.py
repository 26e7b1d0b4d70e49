"""Built-in detectors, one method or close family a file. The registry imports every module here."""
