"""Starts the app: python app.py, with any option of mgt app. A Hugging Face Space runs this file too."""

import sys

from mgt_core.cli import main

if __name__ == "__main__":
    main(["app", *sys.argv[1:]])
