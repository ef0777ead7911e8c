"""What a person sees: text in the terminal, the live window and videos."""
