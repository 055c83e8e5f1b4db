"""Trained models outside raypipe's commands: in Python, as ONNX and for timm. Also the check of an installation."""
