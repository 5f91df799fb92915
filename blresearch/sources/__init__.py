"""Where a study's market comes from. Each source is a component with a `load` method."""
