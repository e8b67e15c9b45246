"""Streaming schema profiles: DSC, from Forresi et al., "Streaming Approach to Schema Profiling"."""
