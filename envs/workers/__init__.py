"""Games in processes of their own, which may die or hang."""
