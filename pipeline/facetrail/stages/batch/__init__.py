"""Many clips: `inputs` finds and names them, `run` spreads them, `clip` tracks one, and `outputs` publishes it."""
