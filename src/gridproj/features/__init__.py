"""Turns clouds into networks' inputs, by settings that a model saves. It does not need torch."""
