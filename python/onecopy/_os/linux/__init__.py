"""What Linux does better than `posix`: memfds, /proc and cgroups."""
