"""Images and videos in, files out."""
