"""The automatic schedule: strategies that choose rewrites from shapes, strides and cost."""
