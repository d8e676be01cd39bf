"""Saved models: serialization, prediction, detection and ONNX export."""
