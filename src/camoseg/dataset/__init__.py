"""A set of samples: finding images, pairing them with labels, and splitting them."""
