"""k-means and spectral clustering, on both sides of a label at once."""
