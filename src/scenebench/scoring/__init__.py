"""From predictions to scores, intervals and comparisons. Nothing here accesses files."""
