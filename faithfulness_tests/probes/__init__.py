"""Model in, arrays out. A probe is a function from a subject to the job that measures it."""
