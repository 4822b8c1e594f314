"""What training aims at: q, a weight and sky for each pixel of a frame."""
