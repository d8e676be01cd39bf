"""Groups, folds and validation sets. Nothing here reads audio."""
