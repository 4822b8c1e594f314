"""From checked footage to batches on the device."""
