"""Traces: reading them, what made a sample slow, the timeline, and the export."""
