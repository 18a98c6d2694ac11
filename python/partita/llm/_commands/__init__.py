"""`partita generate`, `chat` and `serve`, as each rank runs them."""
