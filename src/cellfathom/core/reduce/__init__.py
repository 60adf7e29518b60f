"""For `pp.reduce`: from one modality's matrix to a few dozen axes."""
