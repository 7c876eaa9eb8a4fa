"""What is explained, and how an output is scored. One file each."""
