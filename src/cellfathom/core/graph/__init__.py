"""Neighbours, partitions and random walks."""
