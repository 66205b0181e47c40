"""The figures again, at the width and in the type of a printed page."""
