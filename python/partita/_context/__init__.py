"""What plans are made for: the settings, and the ranks that follow from them."""
