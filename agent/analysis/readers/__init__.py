"""Readers for the files that a run leaves behind, whether we or another trainer wrote them."""
