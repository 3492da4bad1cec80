"""From exported files to a bundle, and its evaluation."""
