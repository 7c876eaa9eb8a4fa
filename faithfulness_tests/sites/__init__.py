"""Sites: the places in a model that give a mask. Each can be read, and replaced by another mask."""
