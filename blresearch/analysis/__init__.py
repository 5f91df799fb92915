"""What a run, a decision or a forecast shows, as numbers. `present` puts them in words, tables and charts."""
