"""The dataflow: source -> track -> smooth -> measure -> sinks, and batches of it."""
