"""How far a model's points are from labelled ones."""
