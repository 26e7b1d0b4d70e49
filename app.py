"""Starts the app: python app.py. A Hugging Face Space runs this file too."""

from mgt_core.cli import main

if __name__ == "__main__":
    main(["app"])
