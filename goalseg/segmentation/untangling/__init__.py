"""Telling apart goals that overlap in time, by links between queries that are learned from the log itself."""
