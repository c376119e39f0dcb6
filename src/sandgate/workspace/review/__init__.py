"""What a workspace holds that the original lacks, and what in it deserves a close look."""
