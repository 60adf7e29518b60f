"""For `tl.integrate`: diffusion in each modality, and the fusion of modalities."""
