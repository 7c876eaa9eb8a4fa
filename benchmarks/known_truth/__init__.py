"""Honest and false maps, in worlds where only planted evidence tells the answer. It uses the public surface alone."""
