"""Speed, memory and calibration measurements. Run each as `python -m benchmarks.NAME`."""
