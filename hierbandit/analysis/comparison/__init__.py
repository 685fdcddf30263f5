"""Model comparison by out-of-sample predictive accuracy."""
