"""Built-in attacks, one a file. The registry imports every module here."""
