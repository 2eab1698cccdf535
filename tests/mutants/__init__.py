"""Changes a library's functions in memory, and sees whether `--fast` notices."""
