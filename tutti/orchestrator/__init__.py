"""Decides what runs where, and records it."""
