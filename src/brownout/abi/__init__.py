"""Layouts that Python and the firmware share. Each is declared once; C headers are generated."""
