"""Each cell's expected counts: a trend over the joint space, local detail, and its own molecules."""
