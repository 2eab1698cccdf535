"""One module for each framework. A transform is one entry in its table. None imports its framework early."""
