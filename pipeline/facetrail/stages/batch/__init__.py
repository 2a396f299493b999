"""Many clips: `inputs` finds them, `names` names their outputs, `run` hands them to `processes` or a `cluster`,
`clip` tracks one, and `outputs` keeps its files safe.
"""
