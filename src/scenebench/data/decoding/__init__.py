"""The decoders behind `data.audio`, and validation of the lengths that file headers declare."""
