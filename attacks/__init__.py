"""The built-in attacks, one family a file. Importing a file registers its attacks."""

from . import characters, paraphrase, spelling, synonyms
