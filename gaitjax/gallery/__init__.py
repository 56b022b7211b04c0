"""Enrolling people, and telling which of them a new walk belongs to, if any."""
