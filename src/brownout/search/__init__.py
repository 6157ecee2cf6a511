"""The search for networks that are good, cheap, and fit their device."""
