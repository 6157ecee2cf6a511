"""Hardware-in-the-loop tests for neural networks that run and learn on harvested energy."""
