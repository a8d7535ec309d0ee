"""The formats that outlive a process: report.json and predictions.npz."""
