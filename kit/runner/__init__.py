"""Runs the GPU kit. Needs only the standard library."""
