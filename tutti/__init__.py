"""Tutti: a distributed experiment orchestrator for machine translation."""
