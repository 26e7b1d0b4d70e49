"""One module for each tab of the app. A tab builds a call from its forms, and shows the result."""
