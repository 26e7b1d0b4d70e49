"""The networks and losses of the trained detectors. They need torch, so each is imported only when it is used."""
