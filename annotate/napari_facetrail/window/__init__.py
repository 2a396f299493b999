"""Layers, panels and keys: views of the document, which hold no labels of their own."""
