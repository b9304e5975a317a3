"""Projects point clouds to images, and moves per-point values between the two."""
