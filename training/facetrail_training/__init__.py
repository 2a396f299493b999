"""Labels, training and evaluation."""
