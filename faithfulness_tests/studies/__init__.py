"""The built-in studies, with their small networks."""
