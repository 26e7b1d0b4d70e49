"""The built-in attacks, one family a file. Importing a file registers its attacks."""

from . import back_translation, characters, layout, paraphrase, spelling, synonyms
