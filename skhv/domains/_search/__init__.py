"""Binned columns and an additive gain in, a box out. It knows no frame or model."""
