"""Pretrained networks: their interfaces, catalog, download and execution."""
