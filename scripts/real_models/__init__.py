"""Well-known models, as torch.onnx exports them, against ONNX Runtime."""
