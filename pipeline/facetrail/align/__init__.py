"""Finding and fitting landmarks in one picture."""
