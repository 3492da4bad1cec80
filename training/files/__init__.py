"""Read interactions and catalogues as shops export them."""
