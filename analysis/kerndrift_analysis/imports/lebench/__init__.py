"""LEBench's CSV: its names, reading its files, and making a run of them."""
