"""Layers, recurrent cores and the actor-critic that is made of them."""
