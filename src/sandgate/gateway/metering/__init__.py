"""Counts what model calls use and cost, and holds them to the limits."""
