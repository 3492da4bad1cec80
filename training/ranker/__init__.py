"""Fitting the ranker on rows that the network and the tables did not see."""
