"""For `tl.potential`, `tl.topic_forest` and `tl.directions`: views of continuous change."""
