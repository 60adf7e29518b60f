"""Which features make a group."""
