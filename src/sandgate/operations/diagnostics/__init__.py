"""Evidence about the boundary and the machine: inspect, verify and doctor."""
