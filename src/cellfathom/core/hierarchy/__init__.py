"""Landmark hierarchies and their layouts."""
