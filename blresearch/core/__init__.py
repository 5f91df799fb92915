"""What every other package builds on: components, errors, spans, units, alignment by name and storage."""
