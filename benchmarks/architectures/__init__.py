"""Whether the suite reads the architectures of timm, torchvision and transformers rightly, or says that it can't."""
