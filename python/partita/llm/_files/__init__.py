"""From a model's files to its sizes and the places of its weights."""
