"""An nRF52840 with an MB85RS4MT: instructions, registers, cycles and current.

It knows nothing of networks, so that what is measured on it can test a predictor.
"""
