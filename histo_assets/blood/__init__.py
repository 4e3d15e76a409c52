"""Tissue age gaps from blood."""
