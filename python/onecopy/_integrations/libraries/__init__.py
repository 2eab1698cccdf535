"""The hooks for each library. `parts.PARTS` names them, and each is imported only once its library is."""
