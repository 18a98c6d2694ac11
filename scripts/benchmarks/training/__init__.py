"""A step of training with Adam, on Partita and on its peers."""
