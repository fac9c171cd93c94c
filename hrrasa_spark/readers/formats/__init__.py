"""Parsers for CSV, TSV, JSON and Excel."""
