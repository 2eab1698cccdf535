"""The hooks for torch, and for the libraries that have no table. Each is imported after its library."""
