"""Pure functions from a spec to sqlglot trees. Nothing here runs SQL."""
