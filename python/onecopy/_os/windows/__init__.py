"""For Windows. The functions of the same names in `posix` say what each one does."""
