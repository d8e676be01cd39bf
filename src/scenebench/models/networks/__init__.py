"""Layers, Lightning modules and callbacks that the neural networks share.

Attribute names of the `nn.Module` classes are tensor keys in saved models, and must not change.
"""
