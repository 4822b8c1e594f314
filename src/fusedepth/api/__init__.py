"""The public functions, one file each. A command parses its options, calls one of these and prints the result."""
