"""All that needs torch, which is imported only when a module or its weights are given."""
