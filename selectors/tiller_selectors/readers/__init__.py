"""Small pretrained models that read two texts together."""
