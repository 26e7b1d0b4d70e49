"""Starts the app: python app.py. A Hugging Face Space runs this file too."""

from mgt_core.ui.app import launch

if __name__ == "__main__":
    launch()
