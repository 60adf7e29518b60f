"""For `tl.shapley`: why each cell is in its group."""
