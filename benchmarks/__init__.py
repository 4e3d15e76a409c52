"""Speed, memory and fidelity, each as a ratio within one run. docs/performance.md has the results."""
