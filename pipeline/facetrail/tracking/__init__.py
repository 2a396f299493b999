"""Following faces through time, and measuring them."""
