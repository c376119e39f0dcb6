"""Evidence about the boundary: inspect, verify and doctor."""
