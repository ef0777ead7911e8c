"""K-FAC: measuring the Fisher matrix's factors, and natural-gradient steps by them."""
