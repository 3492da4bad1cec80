"""Encoders, network, bundle and ranking: everything that knows neither files nor HTTP."""
