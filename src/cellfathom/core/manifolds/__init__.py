"""Linear views, sheets and forests through the cells."""
