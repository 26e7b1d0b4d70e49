"""The readers of documents, where one file is one text. Each gives what a person sees who opens the file."""
