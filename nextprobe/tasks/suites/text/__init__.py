"""Sweeps of text searches on domains, each scored on a scale of its own."""
