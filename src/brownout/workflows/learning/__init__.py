"""The parts of `brownout.workflows.learn`."""
