"""What people have marked in their samples: the evidence, or what may play no part."""
