"""What a person sees: the terminal and the live window."""
