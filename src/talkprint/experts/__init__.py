"""Experts: each compares a probe with references by one kind of evidence."""
