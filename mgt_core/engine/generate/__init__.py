"""Writing text, with a local model or through a server. Build, the attacks and the detectors all write through here."""
