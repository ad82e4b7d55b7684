"""Launches, and the modes that record them: tapes, forward mode and graphs."""
