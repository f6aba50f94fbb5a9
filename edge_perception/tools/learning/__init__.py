"""Fits a model to a site from its operators' decisions. Needs no torch."""
