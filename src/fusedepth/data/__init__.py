"""From the files that users have to batches on the device."""
