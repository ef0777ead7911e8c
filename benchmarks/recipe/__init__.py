"""The search for the settings of `--preset best`: a learner with a switch for each idea."""
