"""The built-in attacks, one family a file. Importing a file registers its attacks.

A result depends on the text, the parameters, the seed and the variant alone. A rate of 0 changes nothing. A copy is
changed, unchanged or failed, and a failed one is counted beside the rates. A text's spans follow its edits, but are
dropped where a model writes words.

A language model wrote the bundled lists of spellings, misspellings and synonyms. The thesaurus covers about a sixth of
the words of a news text. `thesaurus=` also takes WordNet 3.0, such as Debian's `/usr/share/wordnet`.

The typos, `homoglyph` and `diacritic` follow the script at the text's start. In Russian, Arabic and Chinese, typos use
the text's own letters. Look-alikes are Latin letters, Persian forms and Kangxi radicals. Accents are stress marks in
Russian and vowel marks in Arabic, and Chinese has none.

The sets `@mgteval`, `@raid` and `@ai-detector-bench` use their benchmarks' settings, but small models unless you add
`preset=paper`. MGTEval's homoglyph is our `diacritic`, and RAID's synonym is our `synonym-contextual`. They also differ
from the originals in these ways:

- The word lists are our own. An attack changes an exact share of its places, where some draw for each place.
- A typo never hits a digit or punctuation, and no attack rejoins words or erases paragraphs.
- `synonym-contextual` compares words with MiniLM, not fastText, and matches their endings, not their parts of speech.
"""

from . import adaptive, characters, paraphrase, spelling, synonyms
