"""Policies that run without this project."""
