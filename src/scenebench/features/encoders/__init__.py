"""Pretrained encoders: their architectures, their files, and pooling of their outputs."""
