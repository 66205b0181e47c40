"""How likely a language model finds a sentence, and which of two it prefers."""
