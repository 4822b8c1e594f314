"""The model file and its migrations, camera routes, and the runtimes."""
