"""Diffusion in each modality, and the fusion of modalities."""
