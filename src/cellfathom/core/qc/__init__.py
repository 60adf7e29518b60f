"""For `pp.qc` and `tl.flag_clusters`: which cells and groups are doubtful."""
