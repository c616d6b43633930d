"""Every pair of features, in as few runs as cover them."""
