"""Whole jobs, as plain functions: what each command does."""
