"""K-FAC: natural-gradient steps, with each layer's Fisher matrix approximated by two factors."""
