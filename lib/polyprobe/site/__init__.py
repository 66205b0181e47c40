"""A run as a site that needs no network, with the committed book beside it."""
