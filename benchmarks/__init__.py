"""Speed and statistical simulations. Run each as `python -m benchmarks.<name>`."""
