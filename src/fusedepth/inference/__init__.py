"""From an image to depth in metres, and on to files and exported graphs."""
