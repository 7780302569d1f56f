"""Labelled sets: folders, tables, splits, the audit and demo data."""
