"""Work on one text as a string: its words and sentences, its language, its plain form and the Unicode defence.

`offsets` carries spans through a change of the text. Nothing here reads a file or runs a model.
"""
