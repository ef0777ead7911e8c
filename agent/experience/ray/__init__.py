"""Playing games on the actors of a Ray cluster."""
