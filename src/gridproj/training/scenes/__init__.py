"""Generated airborne scans, for what few surveys show: cliffs, terraces, halls and bridges."""
