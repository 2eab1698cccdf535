"""For macOS and Linux, with only the calls that Apple documents. Docstrings here hold for every system."""
