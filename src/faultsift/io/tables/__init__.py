"""Tables: dialect detection, and parsing of cells, columns and time columns."""
