"""The process that copies a run directory to an experiment tracker."""
