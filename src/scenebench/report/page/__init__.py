"""The HTML page: its view objects, audio players and rendering."""
