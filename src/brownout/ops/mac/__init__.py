"""What the layers that multiply by a matrix share: convolutions of every kind, and dense layers."""
