"""Long work that leaves files: training runs, sweeps and datasets."""
