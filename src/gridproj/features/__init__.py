"""What a network sees of a cloud, as settings that a model saves. Nothing here needs torch."""
