"""The IDFREE network and its trainer. docs/paper.md describes the method."""
