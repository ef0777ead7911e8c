"""Many runs at once: grids of settings, their status and cost, Ray, and tuning."""
