"""The verbs: one function and one config type each. The app and the command line only call these."""
