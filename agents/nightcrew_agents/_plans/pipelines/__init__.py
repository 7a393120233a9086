"""Pipelines: stages with parameters, which expand into the ordinary tasks of a plan."""
