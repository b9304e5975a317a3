"""Point clouds to images: `project` and `embed`, the choice of tree, the stages, and pixels."""
