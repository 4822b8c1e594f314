"""How one camera moved, from its own frames, and in metres from whatever else tells."""
