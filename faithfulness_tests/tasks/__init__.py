"""What a sample is: how to read, score and picture it. One file or folder per task."""
