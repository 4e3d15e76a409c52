"""Fine-tuning an encoder to tell organs apart."""
